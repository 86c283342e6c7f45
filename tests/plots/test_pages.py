import re
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from forestall.fieldwork import backtest, estimate, fit, roster
from forestall.instances import load, synthetic_panel
from forestall.models import BetaPrior, Group, GroupCap, OverTimeAllocation, Refusal, StepCap
from forestall.plots.pages import report_page
from forestall.studies import frontier

HOSTILE = '<script>alert("$5 to $\\9")</script>'
TAGS = "html head meta title style body h1 h2 p dl div dt dd ul li table tr th td figure figcaption"


class Read(HTMLParser):
    """A page as its reader meets it, checked to be inert and self-contained."""

    def __init__(self, result):
        super().__init__()
        self.text, self.drawings = "", []
        self.feed(result if isinstance(result, str) else report_page(result))
        self.everything = self.text + "".join(self.drawings)

    def handle_starttag(self, tag, attributes):
        assert tag in [*TAGS.split(), "img", "footer"]
        self.text += "|" * (tag in ("td", "th", "dd"))
        if tag == "img":
            drawing = b64decode(dict(attributes)["src"].removeprefix("data:image/svg+xml;base64,"))
            assert ElementTree.fromstring(drawing).tag.endswith("svg")
            self.drawings.append(drawing.decode())

    def handle_data(self, data):
        self.text += data * (self.lasttag != "style")


def records(seed):
    frame = pd.DataFrame(dict(synthetic_panel(403, 4, seed=seed).columns))
    groups = np.select([frame["id"] > 400, frame["id"] % 2 == 0], ["Quenby", HOSTILE], "law")
    return frame.assign(id=frame["id"].map("pupil-{}".format), group=groups)


def test_a_roster_page_names_nobody_and_no_tiny_group():
    problem = OverTimeAllocation(
        prior=BetaPrior(0.5, 8),
        horizon=5,
        budget=90,
        groups=[Group(HOSTILE, 200), Group("law", 200), Group("Quenby", 3)],
        constraints=[StepCap(60), GroupCap("law", 4)],
    )
    result = roster(problem, records(1), at=3, skipped=[1, 2])
    page = Read(result)
    assert "pupil" not in page.everything and "Quenby" not in page.everything
    assert f"Listed now|{len(result.ids)}" in page.text and page.drawings
    theirs = 5 * round(result.groups.count(HOSTILE) / 5)
    assert f"|{HOSTILE}|200|{theirs} (" in page.text and "|law|200|withheld" in page.text
    assert "At most 4 is spent on group law." in page.text


def test_the_fit_and_backtest_pages_give_their_results_figures():
    train, test = records(1), records(2)
    page = Read(fit(train, bootstrap=0))
    assert f"403 people over 4 steps, of whom {train['failed'].sum()} failed" in page.text
    result = backtest(train, test, 0.25)
    replayed = Read(result)
    assert f"reached {round(result.prevented['default'])} " in replayed.text
    for read in page, replayed:
        assert "pupil" not in read.everything and read.drawings and "Assumptions" in read.text


@pytest.mark.parametrize(("effect", "verdict"), [(0, "does not settle"), (-2, "excludes zero")])
def test_an_estimate_page_says_what_the_trial_settles(effect, verdict):
    treated = np.arange(200) % 2
    outcome = np.arange(200) // 2 % 7 + effect * treated
    result = estimate({"treated": treated, HOSTILE: outcome}, HOSTILE, probability=0.5)
    page = Read(result)
    assert verdict in page.text and ("lowered" in page.text or not effect)
    shown = re.search(re.escape(f"Effect on {HOSTILE}|") + r"(−?[\d.]+?)95%", page.text)
    assert float(shown[1].replace("−", "-")) == round(result.effect, 2)


def test_an_estimate_page_has_take_up_and_only_the_large_subgroups():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"treated": np.arange(412) % 2})
    frame["site"] = np.repeat(["north", "south", "Quenby"], [200, 200, 12])
    frame["came"] = frame["treated"] * (np.arange(412) % 8 > 1)
    frame["mark"] = random.normal(size=412) + 3 * frame["came"] * (frame["site"] == "north")
    result = estimate(frame, "mark", probability=0.5, take_up="came", subgroups="site")
    page = Read(result)
    assert "Quenby" not in page.everything and "|north|200|" in page.text
    assert "differs between these groups" in page.text and "reached 75% of those" in page.text


def test_a_frontier_page_gives_the_people_needed():
    study = frontier(load("outreach"), points=4)
    assert f"takes {study.marks['90% utility'].sample_size:,} people" in Read(study).text


def test_other_results_have_no_page():
    with pytest.raises(Refusal, match="no report page for a str"):
        report_page("text")


def test_the_option_writes_the_same_page_each_time(cli, tmp_path):
    records(1).to_csv(path := tmp_path / "now.csv", index=False)
    pages = [tmp_path / name for name in ("a.html", "b.html")]
    for page in pages:
        assert not cli("roster", "dropout", path, "--skipped", 1, 2, 3, "--report", page).status
    assert pages[0].read_bytes() == pages[1].read_bytes()
    assert "step 4" in Read(pages[0].read_text("utf-8")).text
    assert "no folder" in cli("roster", "dropout", path, "--report", tmp_path / "x/a.html").err
