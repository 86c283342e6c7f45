import numpy as np
import pytest

from forestall.base.errors import InputError
from forestall.fieldwork.assignment.assign import assign
from forestall.fieldwork.assignment.draw import Draw
from forestall.fieldwork.assignment.odds import Unsolved
from forestall.fieldwork.assignment.options import TableBudget
from forestall.instances.files import load
from forestall.instances.synthetic_people import synthetic_people
from forestall.models.targeting.problem import LearningTargeting
from forestall.solvers.solving import solve


def problem(size=103, **changes):
    given = {"utility": "risk", "budget": 0.3, "utility_share": 0.9} | changes
    return LearningTargeting(data=synthetic_people(size), **given)


@pytest.mark.parametrize("settings", [{}, {"strata": ["region", "age"]}, {"order": "risk"}])
def test_a_hard_budget_is_filled_and_never_exceeded(settings):
    for source in (problem(), solve(problem())):  # 30.9 places
        draws = [assign(source, seed=seed, **settings) for seed in range(15)]
        assert {drawn.treated.sum() for drawn in draws} == {30}
        assert draws[0].probabilities.sum() == pytest.approx(30, abs=1e-5)


def test_a_budget_that_is_whole_but_for_rounding_loses_no_place():
    assert assign(problem(100, budget=0.29), seed=0).treated.sum() == 29


def test_unequal_costs_never_overspend():
    source = problem(cost="cost", utility_share=0.8)
    costs = source.table.numbers("cost")
    spends = [costs @ assign(source, seed=seed, strata="region").treated for seed in range(30)]
    assert 0.3 * costs.sum() - 2 * costs.max() <= min(spends) <= max(spends) <= 0.3 * costs.sum()


def test_the_groups_that_constraints_name_get_their_share():
    drawn = assign(load("outreach-fair"), seed=1)
    assert drawn.draw.strata == ("region", "age")
    region = drawn.table.groups("region")[0]
    assert np.abs(np.bincount(region, drawn.treated - drawn.probabilities)).max() < 3


def test_a_table_is_trimmed_to_its_whole_places_unless_a_budget_leaves_room():
    table = {"id": ["01", "02", "03", "04"], "probability": [1, 0.6, 0.3, 0.35]}
    drawn = assign(table, seed=0, budget=0.75)
    assert drawn.table.names == ("id", "probability", "treated", "lottery")
    assert drawn.probabilities.tolist() == table["probability"]
    for trimmed in (assign(table, seed=0, budget_people=2), assign(table, seed=0, budget=0.6)):
        assert trimmed.probabilities == pytest.approx([1, 0.48, 0.24, 0.28])
        assert trimmed.table.numbers("probability_input").tolist() == table["probability"]
        assert (trimmed.limit, trimmed.trimmed) == (2, pytest.approx(0.25))
    with pytest.raises(InputError, match=r"plan for 2\.25, and the budget allows 1"):
        assign(table, budget=0.3)
    with pytest.raises(InputError, match=r"plan for 0\.6, and the budget allows 0"):
        assign({"probability": [0.3, 0.3]}, budget=0.3)


def test_a_designs_table_keeps_the_budget_that_it_was_solved_for():
    heads = solve(problem()).to_frame()  # 30.9 places
    assert {assign(heads, seed=seed).treated.sum() for seed in range(15)} == {30}
    money = solve(problem(cost="cost", utility_share=0.8)).to_frame()
    spends = [assign(money, seed=seed, cost="cost").spent for seed in range(30)]
    assert 0.3 * money.cost.sum() - 2 * money.cost.max() <= min(spends)
    assert max(spends) <= 0.3 * money.cost.sum()


def test_a_problem_that_only_whole_places_make_infeasible_says_so():
    tight = problem(utility_share=None, min_utility=solve(problem(utility_share=0.98)).utility)
    with pytest.raises(Unsolved, match=r"no draw exceeds 30, the budget was taken as 0\.2913"):
        assign(tight)


def test_a_fresh_seed_is_recorded_and_replays():
    first = assign(problem(), strata="Region", order="RISK")
    draw = Draw.from_record(first.table.texts("lottery")[0])
    assert draw == first.draw
    assert (
        assign(problem(), seed=draw.seed, strata=draw.strata, order=draw.order).table == first.table
    )
    assert assign(problem()).draw.seed != draw.seed


def test_options_come_in_groups_or_one_by_one():
    people = {"id": range(40), "site": list("ab") * 20, "p": [0.31] * 40}
    singly = assign(people, seed=3, strata="site", probability="p", budget_people=12)
    funds = TableBudget(probability="p", budget_people=12)
    assert singly.treated.sum() == 12
    for draw in Draw(seed=3, strata=("site",)), singly.draw:
        assert assign(people, draw=draw, funds=funds).table == singly.table
    assert assign(people, draw=singly.draw, funds=funds, seed=4).draw.seed == 4
    with pytest.raises(InputError, match="Did you mean 'cost'"):
        assign(people, costs="p")
    assert assign(load("outreach-fair"), draw=Draw(seed=1)).draw.strata == ("region", "age")
    assert assign(load("outreach-fair"), strata=()).draw.strata == ()


def test_any_column_name_survives_the_record():
    draw = Draw(seed=2**70, people=3, strata=("a&b=c", "é, x"), order="1+1")
    assert Draw.from_record(draw.record()) == draw


def test_what_cannot_be_drawn_is_refused():
    with pytest.raises(Unsolved, match="infeasible"):
        assign(problem(utility_share=1.0))
    with pytest.raises(InputError, match="weight"):
        assign(problem(weight="cost"))
    with pytest.raises(InputError, match="no strata or order"):
        assign(problem(), method="independent", order="risk")
