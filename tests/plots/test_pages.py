import html
import json
import os
import re
import shutil
import subprocess
from datetime import date
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import null_space

from forestall.fieldwork import backtest, estimate, fit, roster
from forestall.instances import load, synthetic_marks, synthetic_panel
from forestall.models import (
    BetaPrior,
    Group,
    GroupCap,
    OverTimeAllocation,
    Refusal,
    StepCap,
    StepFloor,
)
from forestall.plots.pages import report_page
from forestall.plots.pages.privacy import tables_by_group
from forestall.studies import frontier

HOSTILE = '<script>alert("$5 to $\\9")</script>'
TAGS = (
    "html head meta title style body h1 h2 p dl div dt dd ul li table tr th td figure figcaption"
    " footer span b svg g line rect circle text"
)


class Read(HTMLParser):
    """A page as its reader meets it, checked to be inert and self-contained."""

    def __init__(self, result):
        super().__init__()
        self.text, self.drawings, self.paragraphs = "", 0, []
        self.feed(result if isinstance(result, str) else report_page(result))
        self.everything = self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        assert tag in TAGS.split() and not {"src", "href"} & dict(attributes).keys()
        self.text += "|" * (tag in ("td", "th", "dd"))
        self.drawings += tag == "svg"

    def handle_data(self, data):
        self.text += data * (self.lasttag != "style")
        if self.lasttag == "p" and data.strip():
            self.paragraphs.append(data)


def check_opens_with(result, opening):
    """The page and the terminal's text both start with the verdict."""
    assert Read(result).paragraphs[0] == result.verdict
    assert " ".join(repr(result).split()).startswith(result.verdict)
    assert result.verdict.startswith(opening)


def marks(seed, useless=False):
    frame = pd.DataFrame(dict(synthetic_marks(1200, seed=seed).columns))
    if useless:
        rng = np.random.default_rng(seed + 100)  # another stream than the one that made the risks
        frame = frame.assign(mark=rng.normal(size=len(frame)), signal=rng.random(len(frame)) < 0.2)
    return frame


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
        constraints=[StepCap(60), StepFloor(2), GroupCap("law", 4)],
    )
    result = roster(problem, records(1), at=3, skipped=[1, 2])
    page = Read(result)
    assert "pupil" not in page.everything and "Quenby" not in page.everything
    assert f"Listed now|{len(result.ids)}" in page.text and page.drawings
    assert result.groups.count("law") < 10  # so the other group's count would give it away
    assert re.search(re.escape(HOSTILE) + r"[^|]*\|20[03]\|withheld", page.text)
    assert re.search(r"\|law[^|]*\|20[03]\|withheld", page.text)
    assert "At most 4 is spent on group law." in page.text
    assert "At least 2 is spent at a step." in page.text


def test_the_fit_and_backtest_pages_give_their_results_figures():
    train, test = records(1), records(2)
    page = Read(fit(train, bootstrap=0))
    assert f"People|403Failed|{train['failed'].sum()}Steps|4" in page.text
    result = backtest(train, test, 0.25)
    replayed = Read(result)
    assert f"reached {round(result.prevented['default'])} " in replayed.text
    for read in page, replayed:
        assert "pupil" not in read.everything and read.drawings and "Assumptions" in read.text


@pytest.mark.parametrize(("effect", "verdict"), [(0, "does not show"), (-2, "excludes zero")])
def test_an_estimate_page_says_what_the_trial_settles(effect, verdict):
    treated = np.arange(200) % 2
    outcome = np.arange(200) // 2 % 7 + effect * treated
    result = estimate({"treated": treated, HOSTILE: outcome}, HOSTILE, probability=0.5)
    page = Read(result)
    assert verdict in page.text and ("lowered" in page.text or not effect)
    shown = re.search(re.escape(f"Change in {HOSTILE}|") + r"(−?[\d.]+?)95%", page.text)
    assert float(shown[1].replace("−", "-")) == round(result.effect, 2)


def test_an_estimate_page_has_take_up_and_only_the_large_subgroups():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"treated": np.arange(412) % 2})
    frame["site"] = np.repeat(["north", "south", "Quenby"], [200, 200, 12])
    frame["came"] = frame["treated"] * (np.arange(412) % 8 > 1)
    frame["mark"] = random.normal(size=412) + 3 * frame["came"] * (frame["site"] == "north")
    result = estimate(frame, "mark", probability=0.5, take_up="came", subgroups="site")
    page = Read(result)
    assert "Quenby" not in page.everything and "|north|" in page.text
    assert "|200|" not in page.text  # with the sizes, the total would give its effect away
    assert "differs between these groups" in page.text and "reached 75% of those" in page.text


def test_a_frontier_page_gives_the_people_needed():
    study = frontier(load("outreach"), points=4)
    assert f"takes {study.marks['90% utility'].sample_size:,} people" in Read(study).text


@pytest.mark.parametrize("name", ["outreach", "dropout-trial"])
def test_a_frontier_page_says_what_it_assumes_and_who_goes_without(name):
    study = frontier(load(name), points=3, sample_size=2000)
    check_opens_with(study, "2,000 people are too few")
    effect = "an effect of 0.05" if name == "outreach" else "help that prevents 30% of failures"
    assert f"sized to detect {effect}" in Read(study).text
    assert f"about {study.featured.go_without:.0f} of the 2,000 go without" in study.verdict


@pytest.mark.parametrize(
    ("useless", "of_model", "of_plan"),
    [
        (
            True,
            "Do not choose people by this model",
            "The plan did no better than a lottery, and no",
        ),
        (False, "This model can tell", "The plan did better than a lottery"),
    ],
)
def test_a_useless_model_is_called_so(useless, of_model, of_plan):
    train, test = marks(1, useless), marks(2, useless)
    check_opens_with(fit(train, covariates=["mark"]), of_model)
    check_opens_with(backtest(train, test, 0.1, covariates=["mark"]), of_plan)


def test_a_lead_of_nothing_is_not_better(monkeypatch):
    result = backtest(records(1), records(2), 0.25)
    monkeypatch.setattr(type(result), "lead", lambda *_: (0.3, 0.1, 0.5))
    assert "|better" not in Read(result).text and "no better than acting at once" in result.verdict


def test_a_programme_that_harms_is_called_so():
    treated = np.arange(400) % 2
    failed = np.arange(400) // 2 % 10 < 2 + 3 * treated
    found = estimate({"treated": treated, "failed": failed}, "failed", probability=0.5)
    check_opens_with(found, "The programme did harm")


def test_a_backtests_percentages_are_right():
    test = marks(2)
    result = backtest(marks(1), test, 0.4, covariates=["mark"], by=["entry_route"])
    page, rows = Read(result).text, pd.DataFrame(result.by_group()).query("policy == 'default'")
    for row in rows.itertuples():
        pairs = (row.treated, row.people), (row.failures, row.people), (row.reached, row.failures)
        cells = "|".join(f"{part:.0f} ({part / whole:.0%})" for part, whole in pairs)
        assert f"|{row.group}|{row.people}|{cells}" in page


@pytest.mark.parametrize("seed", range(40))
def test_nothing_withheld_can_be_worked_out(seed):
    """Two cohorts that agree on every figure shown can differ on each one that is withheld."""
    rng = np.random.default_rng(seed)
    course = rng.choice(6, 500, p=rng.dirichlet(np.full(6, 0.8)))
    groupings = {"course": course, "faculty": course // 2, "sex": rng.integers(2, size=500)}
    failed = rng.random(500) < rng.uniform(0, 0.5, 6)[course]
    named = {by: (codes, [f"{by}{n}" for n in range(6)]) for by, codes in groupings.items()}
    shown, withheld = [np.ones(500)], []
    for (by, *_), *rows in tables_by_group(named, {"Failed": (failed * 1.0, "People")}):
        labels = np.array(named[by][1])[groupings[by]]
        is_pooled = ~np.isin(labels, [row[0] for row in rows])
        for label, size, cell in rows:
            members = labels == label if label in labels else is_pooled
            assert int(size) == members.sum() >= 10
            (withheld if cell == "withheld" else shown).append(members)
            if cell != "withheld":
                assert 10 <= int(cell.split()[0]) == failed[members].sum() <= members.sum() - 10
    unseen_changes = null_space(np.array(shown, float))
    assert all(np.abs(members @ unseen_changes).max() > 1e-6 for members in withheld)


def test_a_page_has_its_date_and_names_its_data(cli, tmp_path):
    records(1).to_csv(tmp_path / "autumn.csv", index=False)
    assert not cli("fit", tmp_path / "autumn.csv", "--report", tmp_path / "fit.html").status
    page = Read((tmp_path / "fit.html").read_text("utf-8"))
    assert page.paragraphs[1] == f"Made on {date.today()}, from autumn.csv."


def test_a_reprinted_rosters_page_agrees_with_its_list():
    first = roster(load("dropout"), records(1), at=4, skipped=[1, 2, 3])
    again = roster(load("dropout"), records(1), at=4, ledger=first.ledger).reprinted()
    check_opens_with(again, f"{len(first.ids)} people are offered a place at step 4")
    assert again.verdict == first.verdict


MEASURE_FRAMES = """<script>
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")]
  .map(frame => [...frame.contentDocument.querySelectorAll("td, th, dd, p, text")]
    .map(part => part.getBoundingClientRect())
    .map(box => [box.left, frame.clientWidth - box.right, box.height])))
</script>"""
OFFLINE = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]


def test_every_page_fits_a_phone_and_a_desk(tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    fitted = fit(marks(1), covariates=["mark"])
    trial = marks(2).query("step == 1").assign(treated=lambda rows: rows["id"] % 2)
    results = [
        fitted,
        backtest(fitted, marks(2), by=["entry_route"]),
        roster(fitted.problem(budget=0.1), marks(2), at=1),
        frontier(load("outreach"), 3),
        estimate(trial, "mark", probability=0.5, subgroups="entry_route", missing="at-random"),
    ]
    frames = [
        f'<iframe width="{width}" srcdoc="{html.escape(page)}"></iframe>'
        for page in map(report_page, results)
        for width in (390, 1280)
    ]
    (path := tmp_path / "all.html").write_text(MEASURE_FRAMES + "".join(frames), "utf-8-sig")
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    words = ["--headless", *OFFLINE, *as_root, f"--user-data-dir={tmp_path}", "--dump-dom"]
    shown = subprocess.run([chromium, *words, path], capture_output=True, text=True, check=True)
    pages = json.loads(re.search(r"<body>(.*)</body>", shown.stdout)[1])
    assert len(pages) == len(frames)
    for left_margin, right_margin, height in (np.min(boxes, axis=0) for boxes in pages):
        assert left_margin >= 0 and right_margin >= 0 and height >= 13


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
