import ast
import json
import shutil
import subprocess
import sys
from copy import deepcopy
from fractions import Fraction
from pathlib import Path

import pytest

from forestall.models import BetaPrior, DiscretePrior, MixturePrior, OverTimeAllocation, Signal
from forestall.studies.exact import checker, prove

PROOF = prove(
    OverTimeAllocation(
        prior=MixturePrior([BetaPrior(0.5, 20), DiscretePrior([0.01, 0.2], [5, 1])], [3, 1]),
        signal=Signal(noise=0.01, exponent=2),
        horizon=12,
        size=200,
        budget=15,
        cost=1.5,
        discount=0.99,
        efficacy=0.7,
    )
)
TINY = [{"kind": "beta", "alpha": "1e-399", "beta": "1"}] * 9


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def altered(path, value):
    certificate = inner = deepcopy(PROOF.certificate)
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value
    return certificate


def neighbours(value):
    """The value, off by a hair either way."""
    if isinstance(value, int):
        return [value - 1, value + 1]
    if "/" in value:
        top, bottom = (int(part) * 10**30 for part in value.split("/"))
        return [f"{top + 1}/{bottom}", f"{top - 1}/{bottom}"]
    return [f"{Fraction(value) * 10**20 + hair}e-20" for hair in (1, -1)]


def test_any_one_number_altered_is_rejected():
    assert checker.verify(PROOF.certificate) == PROOF.objective and 0 < PROOF.rho < 1
    numbers = [(p, v) for p, v in leaves(PROOF.certificate) if p[-1] not in ("format", "kind")]
    assert len(numbers) == 37
    for path, value in numbers:
        for wrong in neighbours(value):
            with pytest.raises((checker.Rejected, checker.Malformed)):
                checker.verify(altered(path, wrong))


def test_a_truthful_but_worse_plan_is_rejected_at_every_price():
    # Uniform risks, two steps: treating only the third who warned leaves budget unused.
    worse = {
        **prove(OverTimeAllocation(prior=BetaPrior(1, 1), horizon=2, budget=0.5)).certificate,
        "thresholds": [1, 2],
        "split_step": 2,
        "rho": "0/1",
        "spend": "1/3",
        "objective": "1/6",
    }
    for price in range(13):
        with pytest.raises(checker.Rejected, match="bound"):
            checker.verify({**worse, "price": f"{price}/12"})


def test_a_wrong_value_anywhere_gets_a_message():
    wrong = [None, True, 0.5, -1, 10**400, "", "1/0", "-1/2", "nan", "1e999999999", "٣", [], {}]
    paths = {path[:n] for path, _ in leaves(PROOF.certificate) for n in range(1, len(path) + 1)}
    for path in paths:
        for value in wrong:
            with pytest.raises(checker.Malformed):
                checker.verify(altered(path, value))


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("instance", "horizon"), 10**9, "horizon must be a whole number from 1 to 400"),
        (("instance", "polynomial"), ["1"] * 1000, "polynomial must list"),
        (("instance", "polynomial"), ["0", "5"], "not a chance"),
        (
            ("instance", "prior"),
            {"kind": "mixture", "components": TINY, "weights": ["1"] * 9},
            "digits",
        ),
        (("instance", "size"), "1e399", "too large"),
        (("instance", "prior"), {"kind": "discrete", "risks": ["1"], "weights": ["1"]}, "nobody"),
        (("price",), "1" * 10**6 + "/1", "price must be"),
        (("version",), 2, "version"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_too_large_or_senseless_is_refused(path, value, message):
    with pytest.raises(checker.Malformed, match=message):
        checker.verify(altered(path, value))


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\xfe\x00",
        b"[" * 10**5,
        b"1" * 10**4,
        b'{"a": 1, "a": 2}',
        b" " * 3 * 10**6,
        b"[]",
    ],
    ids=lambda content: str(content[:8]),
)
def test_a_file_that_is_no_certificate_is_bad_input(cli, tmp_path, content):
    (tmp_path / "proof.json").write_bytes(content)
    outcome = cli("verify", tmp_path / "proof.json")
    assert outcome.status == 2 and "proof.json is not a certificate" in outcome.err


def test_the_command_tells_true_from_false(cli, tmp_path):
    PROOF.save(tmp_path / "true.json")
    (tmp_path / "false.json").write_text(json.dumps(altered(("objective",), "7/1")))
    true, false = (cli("verify", tmp_path / f"{name}.json", "--json") for name in ("true", "false"))
    assert (true.status, true.json["exact_objective"]) == (0, PROOF.exact_objective)
    assert (false.status, false.json["exact_objective"]) == (1, None)
    assert "does not gain" in cli("verify", tmp_path / "false.json").out
    assert cli("verify", tmp_path / "missing.json").status == 2


def test_the_checker_stands_alone(tmp_path):
    nodes = list(ast.walk(ast.parse(Path(checker.__file__).read_text(encoding="utf-8"))))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
    assert {module.split(".")[0] for module in modules} <= sys.stdlib_module_names

    shutil.copy(checker.__file__, tmp_path)
    PROOF.save(tmp_path / "proof.json")
    command = [sys.executable, "-I", "-S", "checker.py", "proof.json"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert f"{float(PROOF.objective):.12g}" in run.stdout
