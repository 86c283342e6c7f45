import json
from dataclasses import replace

import numpy as np
import pytest

from forestall.base.errors import InputError, Refusal
from forestall.fieldwork.policy import apply_policy
from forestall.instances.files import load
from forestall.instances.policy_files import load_policy, save_policy
from forestall.instances.synthetic_people import synthetic_people
from forestall.models.language.constraint import NativeRule, Rule
from forestall.models.targeting.constraints import GroupBudget, UtilityParity, VarianceCap
from forestall.models.targeting.limits import Bounds
from forestall.models.targeting.shape import Monotone
from forestall.solvers import solve

SMALL = replace(load("outreach-costs"), data=synthetic_people(150), utility_share=0.8)
RULES = [
    VarianceCap("age", {"under 25": 0.97}),
    GroupBudget("region", most={"south": 0.05}),
    UtilityParity("age", 0.05).soft(0.5),
    Bounds(upper=0.8),
]
RICH = replace(SMALL, constraints=[*SMALL.constraints, *RULES])


@pytest.mark.parametrize(("solver", "tolerance"), [("dual", 1e-9), ("cvxpy", 1e-3)])
def test_a_saved_policy_gives_its_own_people_their_probabilities(solver, tolerance, tmp_path):
    design = solve(RICH, solver)
    save_policy(design.policy(), tmp_path / "policy.json")
    policy = load_policy(tmp_path / "policy.json")
    assert policy == design.policy()
    assert {price.on for price in policy.prices} == {"p", "variance"}
    assert policy.probabilities(RICH.table) == pytest.approx(design.probabilities, abs=tolerance)


def test_a_newcomers_probability_minimises_equation_3():
    design = solve(load("outreach"))
    grid = np.linspace(0.01, 0.99, 98_001)
    charge = design.prices["budget"] - design.prices["utility"] * 0.37
    best = grid[np.argmin(0.25 / grid + 0.25 / (1 - grid) + charge * grid)]
    assert design.policy().probabilities({"risk": [0.37]}) == pytest.approx([best], abs=1e-5)


def test_batches_give_what_the_whole_table_gives():
    policy, people, written = solve(RICH).policy(), synthetic_people(400, seed=5), []
    batches = (people.take(rows) for rows in np.split(np.arange(400), [1, 2, 3, 3, 100]))
    streamed, whole = apply_policy(policy, batches, written.extend), apply_policy(policy, people)
    p, cost = policy.probabilities(people), people.numbers("cost")
    assert np.concatenate([t.numbers("probability") for t in written]) == pytest.approx(p, 1e-10)
    assert streamed.to_dict() == pytest.approx(whole.to_dict())
    assert whole.spend.value == pytest.approx(cost @ p / cost.sum())
    gained = people.numbers("risk") * p
    assert whole.utility.standard_error == pytest.approx(gained.std() / 20)


def test_budget_and_utility_hold_out_of_sample():
    problem = replace(load("outreach"), data=synthetic_people(50_000, seed=1))
    found = apply_policy(solve(problem).policy(), synthetic_people(50_000, seed=2))
    assert abs(found.spend.value - 0.3) < 4 * found.spend.standard_error < 0.01
    assert abs(found.utility.value - problem.target) < 4 * found.utility.standard_error < 0.01


def test_an_unseen_group_is_an_error_and_not_a_guess():
    policy = solve(load("outreach-fair")).policy()
    people = {"risk": [0.2, 0.2], "region": ["NORTH ", "centre"], "age": ["25 to 54"] * 2}
    with pytest.raises(InputError, match=r"row 1 .*'centre'.*groups of the policy"):
        policy.probabilities(people)


@pytest.mark.parametrize(
    "rule",
    [
        Monotone(),
        Rule(lambda view: view.mean(np.arange(150.0)) <= 500, name="by array"),
        NativeRule(lambda model: model.p[0] <= 0.9, name="native"),
    ],
)
def test_what_newcomers_lack_is_refused_by_name(rule):
    design = solve(replace(SMALL, utility_share=0.6, constraints=[rule]))
    with pytest.raises(Refusal, match=f"cannot carry '{rule.title}'"):
        design.policy()


def test_an_infeasible_design_has_no_policy():
    with pytest.raises(InputError, match="infeasible"):
        solve(replace(SMALL, utility_share=1)).policy()


def test_a_damaged_file_is_an_input_error_or_still_a_policy(tmp_path):
    path = tmp_path / "policy.json"
    save_policy(solve(RICH).policy(), path)
    good, turned_down = path.read_text(), 0

    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    for at in range(len(list(places(json.loads(good))))):
        for junk in (None, "x", -1, [], {}, float("nan"), 1e99):
            document = json.loads(good)
            node, key = list(places(document))[at]
            node[key] = junk
            path.write_text(json.dumps(document))
            try:
                p = load_policy(path).probabilities(RICH.table)
            except InputError:
                turned_down += 1
            else:
                assert ((p >= 0) & (p <= 1)).all()
    assert turned_down > 200


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("budget = 1", "not a policy in JSON"),
        ("[]", "not a policy"),
        ('{"format": "forestall-policy", "version": 3}', "Upgrade"),
    ],
)
def test_other_files_are_turned_down(text, words, tmp_path):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(InputError, match=words):
        load_policy(tmp_path / "other.json")
