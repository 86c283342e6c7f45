"""Budget that cannot help the worst off goes to the others. The figures are worked by hand."""

import time
from dataclasses import replace

import pytest

from forestall.models import (
    BetaPrior,
    Chain,
    Group,
    MaxRounds,
    NativeRule,
    OverTimeAllocation,
    Refusal,
    Rule,
    Scenario,
    StepCap,
    WholeTreatments,
)
from forestall.solvers import Answer, evaluate, solve, solving


def at_risk(risk):
    """Over two steps, treating one such person at the first is worth their risk."""
    return Chain(states=["all"], start=[1], failure=[risk], transition=[[1]])


GROUPS = [Group("a", 100, chain=at_risk(0.1))]
GROUPS += [Group("b", 1000, chain=at_risk(0.25)), Group("c", 1000, chain=at_risk(0.5))]
# All of a gain 0.1 each. To match that, b needs 400 places and c 200, which leaves 300.
FAIR = OverTimeAllocation(groups=GROUPS, horizon=2, budget=1000, objective="max-min")


def places(plan):
    return plan.by_step_and_group("treated")[0]


def cap(group, most, **options):
    return Rule(lambda view: view.by_group.spend[group] <= most, name=f"cap {group}", **options)


@pytest.fixture
def solves(monkeypatch):
    """The settings of each solve so far. A function put in `then` runs before any but the first."""

    class Solves(list):
        then = staticmethod(lambda settings: None)

    def counted(problem, solver, settings):
        if made:
            made.then(settings)
        made.append(settings)
        return solve_once(problem, solver, settings)

    made, solve_once = Solves(), solving.solve_once
    monkeypatch.setattr(solving, "solve_once", counted)
    return made


@pytest.mark.parametrize("solver", ["auto", "milp", "milp-full"])
@pytest.mark.parametrize("rules", [[], [WholeTreatments()], [MaxRounds(1)]])
def test_the_places_left_go_where_they_do_most_good(solver, rules):
    plan = solve(problem := replace(FAIR, constraints=rules), solver)
    assert (plan.status, plan.problem) == ("optimal", problem)
    assert (plan.objective, plan.bound) == pytest.approx((0.1, 0.1))
    assert places(plan) == pytest.approx([100, 400, 500])


def test_the_prices_are_those_of_the_worst_off():
    plan = solve(replace(FAIR, constraints=[cap(0, 50)]))
    assert places(plan) == pytest.approx([50, 200, 750]) and plan.proof == "prices"
    assert (plan.prices["budget"], plan.prices["cap 0"]) == pytest.approx((0, 0.1 / 100))
    assert plan.prices["max-min"] == pytest.approx([1, 0, 0])
    assert plan.slacks["max-min"] == pytest.approx([0, 0, 0.375 - 0.05])


def test_a_group_that_can_gain_nothing_does_not_stop_the_others():
    plan = solve(replace(FAIR, groups=[replace(GROUPS[0], efficacy=0), *GROUPS[1:]]))
    assert (plan.status, plan.objective) == ("optimal", 0)
    assert places(plan) == pytest.approx([0, 0, 1000])


def test_with_no_budget_the_constraints_are_the_limit():
    plan = solve(replace(FAIR, budget=None, constraints=[StepCap(800)]))
    assert places(plan) == pytest.approx([100, 400, 300])


@pytest.mark.parametrize("penalty", [1e-6, 1, 1e6])
def test_the_total_buys_no_breach_of_a_soft_constraint(penalty):
    plan = solve(replace(FAIR, constraints=[cap(2, 250, penalty=penalty)]))
    assert places(plan) == pytest.approx([100, 650, 250]) and plan.penalty == 0


def test_a_breach_that_helps_the_worst_off_stays():
    plan = solve(replace(FAIR, constraints=[cap(1, 300, penalty=1e-5)]))
    assert places(plan) == pytest.approx([100, 400, 500])
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(0.1 - 100 * 1e-5))


def test_a_native_rule_holds_and_keeps_its_price():
    rule = NativeRule(lambda model: model.spend[1, "a"] <= 50, name="own")
    plan = solve(replace(FAIR, constraints=[rule]))
    assert places(plan) == pytest.approx([50, 200, 750]) and plan.problem.rules == (rule,)
    assert plan.prices["own"] == pytest.approx(0.1 / 100)


def test_a_native_rule_may_read_the_least_value():
    rule = NativeRule(lambda model: sum(model.worst.values()) <= 0.2)
    assert solve(replace(FAIR, constraints=[rule])).objective == pytest.approx(0.1)


def test_under_priors_the_other_group_gets_its_own_best_plan():
    priors = {"a": BetaPrior(0.5, 20), "b": BetaPrior(1, 3)}
    groups = [Group(name, 1000, prior) for name, prior in priors.items()]
    plan = solve(replace(FAIR, groups=groups, horizon=8, budget=400, constraints=[cap(0, 40)]))
    alone = [
        solve(OverTimeAllocation(prior=prior, size=1000, horizon=8, budget=budget), "dp").objective
        for prior, budget in zip(priors.values(), (40, 360), strict=True)
    ]
    assert plan.totals("group")["benefit"] == pytest.approx(alone)


def test_the_worst_share_leaves_nothing_that_another_scenario_could_use():
    useless = [Group(name, efficacy=0) for name in "bc"]
    problem = replace(
        FAIR,
        objective="worst-share",
        scenarios=[Scenario("all gain"), Scenario("only a", groups=useless)],
        constraints=[lambda view: view.by_scenario.benefit[1] <= 2],  # a fifth of its optimum
    )
    plan = solve(problem)
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(0.2))
    assert plan.schedule[0].ravel() == pytest.approx([20, 0, 980])
    followed = evaluate(replace(FAIR, objective="total"), plan=plan)
    assert followed.objective == pytest.approx(20 * 0.1 + 980 * 0.5)


@pytest.mark.parametrize("changes", [{}, {"cost": 3, "constraints": [WholeTreatments()]}])
def test_a_budget_that_the_worst_off_can_use_takes_one_solve(solves, changes):
    assert solve(replace(FAIR, budget=400, **changes)).status == "optimal" and len(solves) == 1


def refuse(settings):
    raise Refusal("it is too large.")


def press_ctrl_c(settings):
    raise KeyboardInterrupt


def use_up_the_time(settings):
    assert settings.seconds_left <= 1
    time.sleep(settings.seconds_left)


@pytest.mark.parametrize("mishap", [refuse, press_ctrl_c, use_up_the_time])
def test_the_first_plan_stands_if_the_second_solve_finds_none(solves, mishap):
    solve(replace(FAIR, objective="total"))  # so that no import counts against the time limit
    solves.clear()
    solves.then = mishap
    plan = solve(FAIR, time_limit=1)
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(0.1))


def test_a_solver_of_your_own_keeps_its_decision():
    policy = 0.5 * solve(FAIR).policy
    assert places(solve(FAIR, lambda *_: Answer(policy))) == pytest.approx([50, 200, 250])
