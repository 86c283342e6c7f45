import copy
import importlib.metadata
import tomllib
from dataclasses import dataclass, replace

import numpy as np
import pytest
import tomli_w

from forestall.instances import load, save
from forestall.instances.files import BUNDLED
from forestall.instances.generators import random_over_time
from forestall.models import (
    Chain,
    Constraint,
    InputError,
    LearningTargeting,
    OverTimeAllocation,
    RateParity,
    ScipyPrior,
    Signal,
    StepCap,
)
from forestall.solvers import solve

NAMES = sorted(path.stem for path in BUNDLED.glob("*.toml"))
PLAIN = """problem = "over-time"
horizon = 12
budget = 0.05
prior = { kind = "beta", alpha = 0.028, beta = 0.35 }
"""


@pytest.fixture
def written(tmp_path):
    def write(content):
        path = tmp_path / "instance.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize("source", [*NAMES, *range(15)])
def test_saving_and_loading_give_the_same_problem(source, tmp_path):
    problem = load(source) if isinstance(source, str) else random_over_time(source)
    save(problem, tmp_path / "copy.toml")
    assert load(tmp_path / "copy.toml") == problem


def test_names_penalties_and_scipy_priors_are_saved(tmp_path):
    rules = [StepCap(0.1, name="staff").soft(2)]
    problem = replace(load("dropout"), prior=ScipyPrior("triang", {"c": 0.2}), constraints=rules)
    save(problem, tmp_path / "copy.toml")
    assert load(tmp_path / "copy.toml") == problem


def test_a_table_in_memory_is_saved_beside_its_instance(tmp_path):
    data = {"risk": np.linspace(0, 1, 40), "sex": ["f", "m"] * 20}
    problem = LearningTargeting(
        data=data,
        utility="risk",
        budget=0.3,
        utility_share=0.8,
        constraints=[RateParity("sex", 0.01)],
    )
    save(problem, tmp_path / "trial.toml")
    assert solve(load(tmp_path / "trial.toml")).objective == pytest.approx(
        solve(problem).objective, rel=1e-12
    )


@pytest.mark.parametrize(
    "change",
    [
        {"utility": lambda t, p: p},
        {"signal": Signal(function=np.sqrt)},
        {"constraints": [lambda view: []]},
    ],
)
def test_code_is_never_saved(change, tmp_path):
    with pytest.raises(InputError, match="cannot hold a Python function"):
        save(replace(load("dropout"), **change), tmp_path / "copy.toml")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("horizon = 12", "Horizon = 12.0")
        .replace('"beta"', '"Beta"')
        .replace("over-time", "Over Time"),
        PLAIN + "prior-step = 0\nversion = 1\nutility = 'prevention'\nconstraints = []\n",
    ],
)
def test_ordinary_spellings(written, content):
    assert load(written(content)) == load("dropout")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN.replace("horizon", "horizen"), "unknown key 'horizen'. Did you mean 'horizon'"),
        (PLAIN.replace("alpha = 0.028", "alpha = -1"), "prior: alpha must be"),
        (PLAIN.replace("horizon = 12\n", ""), "horizon is missing"),
        (PLAIN.replace("0.05", "0,05"), "not valid TOML.*line 3"),
        (PLAIN + "Budget = 1", "budget is given twice"),
        (PLAIN + "version = 3", "Upgrade forestall"),
        (
            PLAIN + "constraints = [{ kind = 'stepcap', limit = 1 }]",
            "item 1: .*Did you mean 'step-cap'",
        ),
        (PLAIN + "signal = { function = 'os.system' }", "unknown key 'function'"),
        (
            PLAIN.replace('"beta", alpha = 0.028, beta = 0.35', '"scipy", distribution = "test"'),
            "unknown SciPy",
        ),
        (PLAIN.encode("utf-16"), "Save it as UTF-8"),
        ("", "problem is missing"),
    ],
)
def test_mistakes_are_named(written, content, message):
    with pytest.raises(InputError, match=message):
        load(written(content))


@dataclass(frozen=True)
class LateStart(Constraint):
    kind = "late-start"
    step: int

    def relations(self, view):
        yield view.spend[: self.step - 1] <= 0


def test_a_package_can_register_a_kind(written, tmp_path, monkeypatch):
    info = tmp_path / "plug-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: plug\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        f"[forestall.constraints]\nlate-start = {__name__}:LateStart\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert importlib.metadata.entry_points(group="forestall.constraints")
    plan = solve(load(written(PLAIN + "constraints = [{ kind = 'late-start', step = 4 }]")))
    assert np.flatnonzero(plan.spend)[0] == 3


JUNK = [
    0,
    -1,
    1,
    2.5,
    1e300,
    1e-300,
    10**18,
    np.nan,
    np.inf,
    True,
    "",
    "x",
    "risk",
    "\0",
    [],
    [[]],
    [1, "a"],
    {},
    {"kind": 3},
    [{}],
]
KEYS = [
    "size",
    "cost",
    "signal",
    "utility",
    "groups",
    "rates",
    "ranked",
    "name",
    "penalty",
    "weight",
    "a0",
    "gamma",
    "variance",
    "kind",
]


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers(item)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "weekly-cap"])
def test_a_malformed_file_never_gives_a_traceback(cli, written, name):
    rng = np.random.default_rng(NAMES.index(name))
    original = tomllib.loads((BUNDLED / f"{name}.toml").read_text())
    if "data" in original:
        original["data"] = str(BUNDLED / original["data"])
    refused = 0
    for _ in range(80):
        document = copy.deepcopy(original)
        places = [place for place in containers(document) if place]
        place, junk = places[rng.integers(len(places))], JUNK[rng.integers(len(JUNK))]
        keys = [*place, rng.choice(KEYS)] if isinstance(place, dict) else range(len(place))
        key = keys[rng.integers(len(keys))]
        place[key] = junk
        if rng.random() < 0.1:
            del place[key]
        outcome = cli("solve", written(tomli_w.dumps(document)))
        assert outcome.status in (0, 1) or len(outcome.err.splitlines()) == 1
        refused += outcome.status == 2
    assert refused > 40


def test_rows_are_saved_as_rows(tmp_path):
    states = ["well, [so far", 'at "risk"],', "{ill"]
    moves = [[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.0, 0.5, 0.5]]
    chain = Chain(states=states, start=[0.5, 0.3, 0.2], failure=[0, 0.1, 0.4], transition=moves)
    caps = StepCap([1 / step for step in range(3, 43)])
    problem = OverTimeAllocation(chain=chain, horizon=40, budget=0.1, constraints=[caps])
    save(problem, path := tmp_path / "chain.toml")
    lines = path.read_text("utf-8").splitlines()
    assert load(path) == problem
    assert "    [0.1, 0.6, 0.3]," in lines
    assert len(lines) < 35 and max(map(len, lines)) <= 100
