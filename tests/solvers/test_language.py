"""Logic, functions, shapes and labels, solved and certified on all three problems."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from forestall.fieldwork import simulate
from forestall.instances import load_policy, save_policy
from forestall.models import (
    BetaPrior,
    Chain,
    Group,
    GroupRate,
    InputError,
    LearningTargeting,
    MaxRounds,
    Monotone,
    OverTimeAllocation,
    OverTimeTrial,
    Progress,
    Refusal,
    Rule,
    Scenario,
    StepCap,
    StepFloor,
    Treatment,
    concatenate,
    either,
    implies,
)
from forestall.solvers import constraint_costs, evaluate, least_budget, solve, to_cvxpy, to_pyomo
from forestall.studies import differential_test

TERM = OverTimeAllocation(prior=BetaPrior(0.5, 12), horizon=8, size=1000, budget=150, ranked=False)
PRIORS = {"A": BetaPrior(0.5, 12), "B": BetaPrior(0.3, 30), "C": BetaPrior(2, 8)}
THREE = OverTimeAllocation(
    groups=[Group(name, 1000, prior) for name, prior in PRIORS.items()], horizon=8, budget=300
)
TRIAL = OverTimeTrial(prior=BetaPrior(1, 5), horizon=5, size=1000, budget=100, efficacy=0.5)


def under(problem, *rules, **changes):
    return solve(replace(problem, constraints=rules, **changes))


def outreach(count=60, **fields):
    rng = np.random.default_rng(1)
    data = {name: rng.uniform(0.05, 1, count) for name in ("u", "a", "b", "c")}
    data["site"] = np.array(["west", "east", "north"])[np.arange(count) % 3]
    return LearningTargeting(data=data, utility="u", a0="a", a1=0.1, budget=0.4, **fields)


# Slips


@pytest.mark.parametrize(
    "caps", [{"C": 10, "A": 90, "B": 20}, pd.Series({"C": 10, "A": 90, "B": 20})]
)
def test_caps_go_to_the_groups_that_they_name(caps):
    plan = under(THREE, lambda view: view.by_group.spend <= caps)
    assert plan.totals("group")["spend"] == pytest.approx([90, 20, 10])


@pytest.mark.parametrize(
    "limit",
    [lambda v, each: v.sizes / 10 * each, lambda v, each: each * v.by_group.size / 10],
)
def test_the_views_plain_numbers_are_matched_with_a_series_too(limit):
    groups = [Group("A", 100, PRIORS["A"]), Group("B", 500, PRIORS["B"])]
    each = pd.Series({"B": 1, "A": 2})
    plan = under(THREE, lambda v: v.by_group.spend <= limit(v, each), groups=groups)
    assert plan.totals("group")["spend"] == pytest.approx([20, 50])


ONLY_C = pd.Series({"C": True, "A": False, "B": False})


@pytest.mark.parametrize(
    "rule",
    [
        lambda v: implies(ONLY_C, v.by_group.spend <= 0),
        lambda v: implies(ONLY_C.to_dict(), v.by_group.spend <= 0),
        lambda v: either(~ONLY_C, v.by_group.spend <= 0),
        lambda v: (v.by_group.spend <= 0)[ONLY_C],
        lambda v: v.by("step", "group").spend[:, ONLY_C] <= 0,
        lambda v: v.by("step", "group").spend[None][..., ONLY_C] <= 0,
        lambda v: v.by("step", "group").spend[pd.DataFrame([ONLY_C] * 8, v.steps)] <= 0,
    ],
)
def test_a_mask_is_matched_by_label_wherever_it_stands(rule):
    spend = under(THREE, rule).totals("group")["spend"]
    assert spend[2] == 0 and spend[0] > 100


def test_a_table_of_plain_numbers_is_not_matched_with_a_frame_by_position():
    cells, frame = THREE.program.view.by("step", "group"), pd.DataFrame([ONLY_C] * 8)
    for product in (lambda: cells.size * frame, lambda: frame * cells.size):
        with pytest.raises(InputError, match="no labels to match"):
            product()
    assert cells.size.sum() == 3000 and cells.size.sum(axis=0)[0] == cells.size[0, 0] == 1000
    assert (cells.size * cells.spend).shape == (cells.size <= cells.spend).shape == (8, 3)


def test_built_ins_match_a_series_by_label():
    limits = pd.Series([80, 1, 2, 3, 4, 5, 6, 7], index=[8, 1, 2, 3, 4, 5, 6, 7])
    assert StepCap(limits).limit == StepFloor(dict(limits)).minimum == (1, 2, 3, 4, 5, 6, 7, 80)
    with pytest.raises(InputError, match="matched by label"):
        StepCap(limits.rename(lambda step: step + 1))
    rates = GroupRate("site", most=pd.Series({"north": 0.1, "west": 0.2}))
    p = under(outreach(), rates).probabilities
    assert [p[2::3].mean(), p[::3].mean()] == pytest.approx([0.1, 0.2])


def test_a_relation_returned_after_a_yield_holds():
    def rule(view):
        yield view.spend[0] <= 30
        return view.spend[1] <= 30

    assert under(TERM, rule).spend[:2] == pytest.approx([30, 30])


def test_an_expression_is_no_condition():
    def rule(view):
        if view.spend[2]:
            yield view.spend[0] <= 10

    with pytest.raises(InputError, match=r"constraint 'rule': spend\[3\] has no value until"):
        under(TERM, rule)


@pytest.mark.parametrize("role", ["constraint", "objective"])
def test_a_comparison_that_is_never_yielded_is_refused(role):
    def forgetful(view):
        view.spend[1] <= 5  # noqa: B015
        yield view.spend[0] <= 5
        return view.benefit.sum() if role == "objective" else None

    changes = {"objective": forgetful} if role == "objective" else {"constraints": [forgetful]}
    with pytest.raises(InputError, match=r"compares spend\[2\] <= 5 and never yields"):
        solve(replace(TERM, **changes))


@pytest.mark.parametrize("stray", [StepCap(5), lambda view: view.spend <= 5, "minimise", -5])
def test_an_objective_drops_nothing_that_it_is_given(stray):
    with pytest.raises(InputError, match="objective: it must yield comparisons"):
        under(TERM, objective=lambda view: (stray, view.benefit.sum()))


def test_a_constraint_may_only_charge_a_fee():
    halved = solve(replace(TERM, budget=75)).objective
    assert under(TERM, lambda view: view.charge(view.treated)).objective == pytest.approx(halved)


def test_a_whole_variable_reaches_a_limit_that_rounding_moved():
    def limited(view):
        yield view.spend[0] <= view.variable("most", upper=0.3 / 0.1, integer=True)
        yield view.spend[1] == view.variable("least", lower=(0.1 + 0.2) * 10, upper=3, integer=True)

    plan = under(TERM, limited, objective=lambda view: view.spend[:2].sum())
    assert plan.objective == pytest.approx(6)


def test_a_penalty_set_on_a_class_does_not_leave_it_hard():
    class Lenient(StepCap):
        penalty = 0.01

    with pytest.raises(InputError, match=r"Lenient sets penalty.*\.soft"):
        under(TERM, Lenient(5))


def test_a_number_too_large_for_a_big_m_is_named():
    with pytest.raises(InputError, match="larger units"):
        under(TERM, lambda view: either(view.spend <= 0, view.spend >= 1e99))


def test_an_average_goes_along_a_named_axis_by_label():
    def mostly_c(view):
        weights = {"C": 3, "A": 1, "B": 0}
        return np.average(view.by("step", "group").spend, "group", weights).sum()

    assert under(THREE, objective=mostly_c).objective == pytest.approx(300 * 3 / 4)


def test_the_views_shorthands_chain():
    plan = under(THREE, lambda view: view.group("C").treatment("treatment").by_group.spend <= 7)
    assert plan.totals("group")["spend"][2] == pytest.approx(7)
    with pytest.raises(InputError, match="each name apart"):
        under(THREE, lambda view: view.by(["step", "group"]).spend <= 7)


# Logic and functions. The values are from trying every choice as an LP, and from Clarabel.


@pytest.mark.parametrize("solver", ["auto", "milp-full"])
@pytest.mark.parametrize(
    ("rule", "value", "proof"),
    [
        (lambda v: either(v.spend[0] <= 5, v.spend[1] <= 5), 47.0252382854, "search"),
        (lambda v: either(v.spend <= 0, v.spend >= 30), 47.56959997, "search"),
        (lambda v: v.spend.max() - v.spend.min() <= 20, 44.2408292914, "prices"),
        (lambda v: abs(v.spend.diff()).sum() <= 25, 45.8711592553, "prices"),
        (lambda v: v.spend.max() >= 100, 47.1185077515, "search"),
    ],
)
def test_logic_reaches_the_reference_values(rule, value, proof, solver):
    plan = solve(replace(TERM, constraints=[rule]), solver)
    assert (plan.status, plan.proof) == ("optimal", proof)
    assert plan.objective == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("solver", ["auto", "milp", "milp-full"])
@pytest.mark.parametrize(("welfare", "value"), [(np.log, 10.455225), (np.sqrt, 20.459641)])
def test_concave_welfare_is_the_true_functions_value(welfare, value, solver):
    plan = solve(replace(THREE, objective=lambda v: welfare(v.by_group.benefit).sum()), solver)
    assert (plan.status, plan.proof) == ("optimal", "prices")
    assert plan.objective == pytest.approx(value, abs=1e-6)
    assert plan.objective == pytest.approx(
        welfare(plan.totals("group")["benefit"]).sum(), rel=1e-12
    )
    assert evaluate(plan.problem, plan=plan).objective == pytest.approx(plan.objective)


@pytest.mark.parametrize("unit", [1e-7, 1, 1e6])
@pytest.mark.parametrize(("target", "least"), [(5, 0), (20, 12.5)])
def test_a_sum_of_squares_is_met_in_any_units(target, least, unit):
    def closeness(view):
        return -((view.spend - target * unit) ** 2).sum()

    plan = solve(replace(TERM, cost=unit, budget=150 * unit, objective=closeness))
    assert plan.status == "optimal"
    assert -plan.objective / unit**2 == pytest.approx(least, rel=1e-6, abs=1e-7)


def test_nash_welfare_among_many_groups():
    risks = np.linspace(0.02, 0.3, 50)
    groups = [
        Group(f"site {n}", 100, chain=Chain(["at risk"], [1], [risk], [[1]]))
        for n, risk in enumerate(risks)
    ]
    plan = solve(
        OverTimeAllocation(
            groups=groups,
            horizon=2,
            budget=500,
            objective=lambda v: np.log(v.by_group.benefit).sum(),
        )
    )
    assert plan.status == "optimal"  # with an equal share of the budget for each
    assert plan.objective == pytest.approx(np.log(10 * risks).sum(), rel=1e-6)

    priors = [Group(f"site {n}", 100, BetaPrior(0.5, 8 + n % 37)) for n in range(50)]
    welfare = plan.problem.objective
    assert under(THREE, groups=priors, horizon=6, budget=500, objective=welfare).status == "optimal"


def big_ms(problem, *rules):
    switches = replace(problem, constraints=rules).program.switches
    return [pytest.approx(switch.big_m) for switch in switches]


def test_each_big_m_is_what_the_budget_the_caps_and_the_people_allow():
    def closed(amount):
        return lambda v: implies(v.binary("closed", amount(v).shape), amount(v) <= 0)

    by_step, by_group = closed(lambda v: v.treated), closed(lambda v: v.by_group.spend)
    assert big_ms(THREE, by_step) == [[300] * 8]
    assert big_ms(replace(THREE, cost=2), by_step, StepCap(40)) == [[20] * 8]
    assert big_ms(THREE, by_step, lambda v: v.spend.max() <= 40) == [[40] * 8]
    assert big_ms(THREE, by_step, StepCap(40).soft(1)) == [[300] * 8]
    assert big_ms(replace(THREE, budget=1e6), by_group) == [[1000] * 3]
    assert big_ms(TERM, closed(lambda v: v.variable("x", lower=0, upper=7) - 2)) == [[5]]


def test_a_big_m_allows_for_people_who_are_treated_again_and_again():
    chain = Chain(["well", "ill"], [0.5, 0.5], [0.01, 0.3], [[0.6, 0.4], [0.1, 0.9]])
    visit = Treatment("visit", transition=[[0.9, 0.1], [0.7, 0.3]])
    clinic = OverTimeAllocation(chain=chain, treatments=[visit], horizon=6, size=100)
    rule = Rule(lambda v: implies(v.binary("closed"), v.treated.sum() <= 0))
    (switch,) = replace(clinic, constraints=[rule]).program.switches
    assert 300 < solve(clinic).spend.sum() <= switch.big_m[0] < 500


def test_a_case_that_holds_only_binaries_is_not_tightened_twice():
    plan = under(TERM, lambda v: v.binary("on") * v.spend[0] >= 7.41)
    assert (plan.status, plan.objective) == ("optimal", pytest.approx(48.8485005402))


def test_a_cap_keeps_its_price_beside_a_big_m_that_came_from_it():
    def rules(cap):
        return StepCap([cap] + [40] * 7), lambda v: either(v.spend <= 0, v.spend >= 20)

    plan, looser = under(TERM, *rules(40)), under(TERM, *rules(40.01))
    slope = (looser.objective - plan.objective) / 0.01
    assert plan.prices["step-cap"][0] == pytest.approx(slope, rel=1e-4) and slope > 0


def test_the_record_of_switches_says_which_binary_holds_which_row():
    def sites(view):
        return implies(1 - view.binary("open", view.groups), view.by_group.spend <= 0)

    program = replace(THREE, constraints=[sites]).program
    (switch,), (binary,) = program.switches, program.variables
    assert switch.off.value({binary: np.array([1.0, 0, 1])}).tolist() == [1, 0, 1]
    assert list(switch.excess.terms) == [program.view.decision.spend]
    assert switch.row in [row.name for row in program.rows]


@pytest.mark.parametrize(
    ("rule", "advice"),
    [
        (lambda v: either(v.variable("x", lower=0) <= 1, v.spend <= 1), "'x' has no upper limit"),
        (lambda v: abs(v.variable("x", upper=0)) >= 1, "'x' has no lower limit"),
        (lambda v: either(np.log(v.spend[0]) >= 1, v.spend[1] <= 1), "a floor above 0"),
        (lambda v: np.log(v.spend[0]) <= 3, r"log\(spend\[1\]\) is concave"),
        (lambda v: v.spend[0] ** 2 >= 3, r"spend\[1\] \*\* 2 is convex"),
        (lambda v: np.sqrt(v.spend[0]) == 3, "is concave"),
        (lambda v: v.spend.diff() ** 3 <= 8, "its base can be less"),
        (lambda v: np.log(v.benefit).sum() >= 0, r"log\(benefit\[8\]\) is infinite"),
        (lambda v: np.maximum(v.spend, np.nan) <= 1, "NaN"),
        (lambda v: v.by_group == 5, "pick one of the amounts"),
        (lambda v: v.variable("x", (10**5, 10**5)) <= 1, "up to 50,000,000 entries"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(rule, advice):
    with pytest.raises(InputError, match=f"constraint 'lambda': .*{advice}"):
        under(TERM, rule)


def test_a_logarithm_that_the_constraints_hold_at_zero_is_refused():
    def starve_a(view):
        return view.by_group.spend[1:].sum() >= 300

    with pytest.raises(InputError, match=r"objective: log\(benefit\[A\]\) is infinite"):
        under(THREE, starve_a, objective=lambda view: np.log(view.by_group.benefit).sum())


def test_a_convex_relation_has_one_price_and_one_slack_for_each_entry():
    written = under(TERM, Rule(lambda v: abs(v.spend.diff()) <= 10, name="ramp"))
    by_hand = under(
        TERM, Rule(lambda v: [v.spend.diff() <= 10, v.spend.diff() >= -10], name="ramp")
    )
    assert written.proof == by_hand.proof == "prices" and not written.variables
    assert written.prices["ramp"] == pytest.approx(
        by_hand.prices["ramp"] + by_hand.prices["ramp 2"]
    )
    assert written.slacks["ramp"] == pytest.approx(10 - abs(np.diff(written.spend)), abs=1e-9)


def test_a_soft_either_pays_for_the_option_that_is_broken_least():
    rule = Rule(lambda v: either(v.spend[0] <= 5, v.spend[1] <= 5), penalty=0.001)
    plan = under(TERM, rule)
    assert plan.status == "optimal"
    assert plan.penalty == pytest.approx(0.001 * (plan.spend[:2].min() - 5)) and plan.penalty > 0


@pytest.mark.parametrize(
    "written",
    [
        lambda v: either(v.steps > 1, v.spend <= 0),
        lambda v: either([v.steps > 1, v.spend <= 1000], v.spend <= 0),
        lambda v: ((v.spend <= 0) & (v.steps == 1)).any(),
    ],
)
def test_an_option_that_is_plainly_false_is_no_cheap_way_out(written):
    plan = under(TERM, Rule(written, penalty=0.01))
    plain = under(TERM, Rule(lambda v: v.spend[0] <= 0, penalty=0.01))
    assert plan.objective == pytest.approx(plain.objective) and plain.penalty > 0.02


def test_a_decision_that_breaks_a_cap_is_not_blamed_for_the_big_m_from_it():
    batch = Rule(lambda v: either(v.spend <= 0, v.spend >= 30), name="batch")
    hard, soft = (
        evaluate(replace(TERM, constraints=[rule, StepCap(40)]), spend=[100] + [0] * 7)
        for rule in (batch, batch.soft(1))
    )
    assert "step-cap" in hard.message and "batch" not in hard.message
    assert soft.penalty == 0


def test_a_fee_may_be_written_in_any_way_that_cannot_go_below_zero():
    fees = np.array([10.1, 20.2, 30.3])

    def closing(view):
        closed = view.binary("closed", view.groups)
        view.charge(fees @ (1 - closed))
        view.charge(view.variable("x", 2, lower=[1, 2]) - [1, 2])
        yield implies(closed, view.by_group.spend <= 0)

    def opening(view):
        opened = view.binary("opened", view.groups)
        view.charge(fees @ opened)
        yield view.by_group.spend <= 300 * opened

    plan, plain = under(THREE, closing), under(THREE, opening)
    assert (plan.objective, plan.fees) == pytest.approx((plain.objective, plain.fees))
    with pytest.raises(InputError, match=r"below 0, as 0.5 - closed can"):
        under(THREE, lambda v: v.charge(0.5 - v.binary("closed")) or [])


def test_a_fee_may_hold_a_function():
    def switching(view):
        view.charge(0.5 * abs(view.spend.diff()).sum())
        return []

    plan = under(TERM, switching)
    assert plan.status == "optimal"
    assert plan.fees == pytest.approx(0.5 * abs(np.diff(plan.spend)).sum())
    assert plan.fees + plan.spend.sum() == pytest.approx(150)


@pytest.mark.parametrize("solver", ["columns", "milp"])
def test_a_fee_may_hold_a_curve(solver):
    def congestion(view):
        view.charge(0.01 * (view.spend**2).sum())
        return []

    plan = solve(replace(TERM, constraints=[congestion]), solver)
    assert plan.status == "optimal" and plan.outlay == pytest.approx(150)
    assert plan.fees == pytest.approx(0.01 * (plan.spend**2).sum())


def test_the_past_is_not_held_against_a_relation():
    done = Progress(step=3, waiting=[800, 100, 20, 5], treated=[0, 10, 0, 0, 0])
    plan = under(TERM, lambda v: either(v.spend <= 0, v.spend >= 30), progress=done)
    assert (
        plan.status == "optimal" and not ((plan.spend[2:] > 1e-9) & (plan.spend[2:] < 29.99)).any()
    )


def test_a_conflict_keeps_the_constraint_that_gives_a_big_m_its_range():
    def reserve(view):
        kept = view.variable("kept", lower=0)
        yield kept <= view.spend.sum()
        yield either(kept <= -1, view.spend[0] >= 200)

    scenarios = [Scenario(name, prior) for name, prior in PRIORS.items()]
    result = under(TERM, reserve, scenarios=scenarios)
    assert (result.status, result.conflict) == ("infeasible", ("budget", "reserve"))
    assert constraint_costs(result).costs["budget"] is None


def test_curves_go_with_integers_and_with_constraints():
    plan = under(THREE, MaxRounds(2), objective=lambda v: np.log(v.by_group.benefit).sum())
    assert plan.status == "optimal" and np.count_nonzero(plan.spend) == 2
    floored = under(THREE, lambda v: np.log(v.by_group.benefit).sum() >= 10)
    assert (floored.status, floored.proof) == ("optimal", "prices")
    assert np.log(floored.totals("group")["benefit"]).sum() == pytest.approx(10, abs=1e-7)
    assert under(THREE, lambda v: np.log(v.by_group.benefit).sum() >= 10.46).status == "infeasible"


def test_the_least_budget_goes_with_a_logarithm_and_sees_into_an_either():
    nash = replace(THREE, objective=lambda view: np.log(view.by_group.benefit).sum())
    assert least_budget(nash, 10.455225).problem.budget == pytest.approx(300, rel=1e-5)
    floor = Rule(lambda v: either(v.spend[0] >= v.budget / 2, v.spend[1] >= v.budget / 2))
    with pytest.raises(Refusal, match="a larger budget may harm"):
        least_budget(replace(TERM, constraints=[floor]), 10)


def test_replanning_sees_past_failures_within_a_function():
    rule = Rule(lambda view: np.maximum(view.failures - 28, 0).sum() <= 10)
    with pytest.raises(Refusal, match="adds up the people"):
        simulate(replace(TERM, constraints=[rule]), cohorts=2)


def test_an_export_refuses_a_curve():
    with pytest.raises(Refusal, match=r"linear rows, and the objective holds log\(total benefit\)"):
        to_pyomo(replace(TERM, objective=lambda view: np.log(view.by().benefit)))
    with pytest.raises(Refusal, match="linear rows"):
        to_cvxpy(outreach(constraints=[lambda view: np.sqrt(view.mean()) >= 0.1]))


def test_each_solver_of_a_trial_meets_a_curve():
    def level(view):
        return (view.spend**2).sum() <= 2200

    fast, conic = (solve(replace(TRIAL, constraints=[level]), name) for name in ("prices", "cvxpy"))
    assert (fast.status, conic.status) == ("optimal", "optimal")
    assert fast.objective == pytest.approx(conic.objective, rel=2e-6)
    assert (fast.spend**2).sum() == pytest.approx(2200, rel=1e-4)


def test_prices_are_mended_beside_one_that_is_at_its_penalty():
    groups = [Group("west", 60, BetaPrior(0.5, 6)), Group("east", 40, BetaPrior(1, 7))]
    smooth = Rule(lambda view: abs(view.spend.diff()).sum() <= 3).soft(0.05)
    trial = OverTimeTrial(
        groups=groups, horizon=4, budget=20, efficacy=0.5, utility_share=0.7, constraints=[smooth]
    )
    design = solve(trial, "cvxpy")
    assert (design.status, design.objective) == ("optimal", pytest.approx(3.883191))


def test_no_variant_inherits_the_rows_that_a_solver_gave():
    problem = replace(THREE, objective=lambda view: np.log(view.by_group.benefit).sum())
    linear = problem.with_program(problem.program.with_tangents([]))
    assert linear.decision is problem.decision and not linear.program.envelopes
    assert linear.with_changes(budget=10).program.envelopes and replace(linear).program.envelopes


def test_a_trial_takes_convex_functions_and_refuses_logic():
    smooth = under(TRIAL, lambda v: abs(v.enrolled.diff()).sum() <= 120)
    assert (smooth.status, smooth.proof) == ("optimal", "prices")
    assert smooth.objective > solve(TRIAL).objective * 1.001
    curved = under(TRIAL, lambda v: (v.spend**2).sum() <= 3000)
    assert curved.status == "optimal" and (curved.spend**2).sum() <= 3000.001
    with pytest.raises(Refusal, match="'lambda', which needs integers"):
        under(TRIAL, lambda v: either(v.spend <= 0, v.spend >= 30))


# Shapes


def test_values_and_prices_come_back_in_shape_and_as_frames():
    def staffing(view):
        staff = view.variable(
            "staff", (view.steps, view.groups), lower=0, upper={"C": 3, "A": 4, "B": 4}
        )
        yield (view.by("step", "group").treated <= 10 * staff).named("caseload")
        yield (staff.sum(axis="group") <= 5).named("pool")

    plan = pickle.loads(pickle.dumps(replace(under(THREE, staffing), problem=THREE)))
    assert plan.variables["staff"].shape == plan.prices["staffing.caseload"].shape == (8, 3)
    staff, prices = plan.variable_frame("staff"), plan.price_frame("staffing.caseload")
    assert list(staff.index) == list(range(1, 9)) and list(staff.columns) == list("ABC")
    assert staff.loc[1, "C"] == pytest.approx(3)
    assert 10 * prices.loc[1, "A"] == pytest.approx(plan.price_frame("staffing.pool")[1])
    assert plan.slack_frame("staffing.caseload").loc[1, "C"] == 0
    assert plan.to_dict()["variables"]["staff"][0][2] == pytest.approx(3)


@pytest.mark.parametrize(
    "slip",
    [
        lambda cells: cells.spend[4],
        lambda cells: cells.spend[3:] - cells.spend[:-3],
        lambda cells: (cells.treated / cells.size.sum())[[0, 1]],
        lambda cells: cells.spend.diff(),
        lambda cells: sum(cells.spend),
        lambda cells: cells.spend.sum() / len(cells.spend),
        lambda cells: cells.spend.at("1,A") - 0.1 * (2 * cells.baseline_failures)[0],
        lambda cells: concatenate([cells.spend, cells.treated])[0],
    ],
)
def test_a_table_that_is_taken_for_one_long_vector_is_refused(slip):
    with pytest.raises(InputError, match=r"is a table.*ravel"):
        under(THREE, lambda v: slip(v.by("step", "group")) <= 5)


@pytest.mark.parametrize("problem", [TERM, THREE])
def test_a_table_takes_a_weight_or_a_limit_for_each_entry(problem):
    def capped(shaped):
        def rule(view):
            spend = shaped(view.by("step", "group").spend)
            yield spend <= np.linspace(5, 40, spend.size)
            yield np.eye(spend.size)[:2] @ spend <= [3, 2]

        return under(problem, rule).objective

    assert capped(lambda table: table) == pytest.approx(capped(np.ravel))


def test_a_vector_by_step_goes_down_a_table_of_steps_by_groups():
    square = replace(THREE, horizon=3)
    plan = under(square, lambda v: v.by("step", "group").spend <= 0.5 * v.spend)
    table = plan.by_step_and_group("spend")
    assert table.max(axis=1) == pytest.approx(0.5 * table.sum(axis=1))
    with pytest.raises(InputError, match="would be matched with"):
        under(square, lambda v: v.by("step", "group").spend <= v.by("group", "step").spend)


# Several outcomes


def variances(design):
    p, data = design.probabilities, design.problem.table
    first = np.mean(0.1 / p + data.numbers("a") / (1 - p))
    return first, np.mean(data.numbers("c") / p + 0.05 / (1 - p))


def worse_outcome(view):
    return np.maximum(view.variance(), view.variance(a0=0.05, a1="c"))


@pytest.mark.parametrize("solver", ["auto", "cvxpy"])
def test_one_design_serves_the_worse_of_two_outcomes(solver):
    design = solve(replace(outreach(objective=worse_outcome), budget=0.6), solver)
    assert (design.status, design.proof) == ("optimal", "prices")
    assert variances(design) == pytest.approx([design.objective] * 2, rel=1e-5)


@pytest.mark.parametrize(
    "fields",
    [
        {"objective": worse_outcome, "budget": 0.6},
        {"objective": worse_outcome, "budget": 0.2},
        {"objective": lambda v: v.variance(a0="b", a1="c")},
        {"objective": lambda v: v.variance() + 2 * v.variance("site", a0="b", a1="c").max()},
        {"constraints": [lambda v: v.variance(a0=0.05, a1="c") <= 1.6]},
        {"constraints": [lambda v: abs(v.mean(by="site").diff()).sum() <= 0.001]},
    ],
)
def test_the_policy_gives_back_the_design(fields, tmp_path):
    design = solve(replace(outreach(), **fields))
    save_policy(design.policy(), tmp_path / "policy.json")
    again = load_policy(tmp_path / "policy.json").probabilities(design.problem.table)
    assert again == pytest.approx(design.probabilities, abs=1e-6)


@pytest.mark.parametrize(
    "more", [{}, {"constraints": [Monotone()]}, {"cluster": "site", "icc": 0.1}]
)
def test_another_outcome_is_the_same_as_the_problems_own(more):
    own = solve(replace(outreach(**more), a0="b", a1="c"))
    for solver in ("dual", "interior", "cvxpy"):
        other = solve(outreach(objective=lambda v: v.variance(a0="b", a1="c"), **more), solver)
        assert (other.status, other.objective) == ("optimal", pytest.approx(own.objective))


def test_the_opposite_of_a_binary_keeps_what_it_multiplies_convex():
    def chosen(view):
        on = view.binary("on")
        return on * 3 * view.variance() + (1 - on) * view.variance(a0="b", a1="c")

    design = solve(outreach(objective=chosen))
    alone = solve(outreach(objective=lambda view: view.variance(a0="b", a1="c")))
    assert (design.status, design.objective) == ("optimal", pytest.approx(alone.objective))


def test_levels_of_p_go_with_two_outcomes():
    def two_levels(view):
        return view.p == 0.2 + 0.4 * view.binary("high", len(view.table))

    design = solve(outreach(8, constraints=[two_levels], objective=worse_outcome))
    choices = 0.2 + 0.4 * np.array(list(np.ndindex(*[2] * 8)))
    each = [max(variances(replace(design, probabilities=p))) for p in choices if p.mean() <= 0.4001]
    assert (design.status, design.objective) == ("optimal", pytest.approx(min(each)))


def test_nested_uses_agree_with_a_model_that_tries_each_choice():
    report = differential_test("language", 25, seed=1, solvers=["auto"], workers=1)
    assert not report.disagreements and not report.undecided
    assert report.grades("auto").keys() <= {"optimal", "infeasible"}
