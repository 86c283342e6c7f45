"""The quick, seeded part of the differential test for learning and targeting."""

from dataclasses import fields

from forestall.models import LearningTargeting
from forestall.models.targeting.constraints import BUILT_IN
from forestall.solvers import solve
from forestall.studies import differential_case, differential_test
from forestall.studies.differential.comparing import Grade, judge


def test_every_solver_agrees_with_the_second_model():
    test = differential_test("targeting", 30, workers=1)
    assert not test.disagreements and not test.undecided
    grades = test.grades("auto")
    assert grades[Grade.OPTIMAL] >= 20 and grades[Grade.OPTIMAL] + grades[Grade.INFEASIBLE] == 30


def test_every_built_in_constraint_and_field_is_drawn():
    drawn = set().union(*(differential_case("targeting", n).features for n in range(400)))
    assert {rule.kind + soft for rule in BUILT_IN for soft in ("", ", soft")} <= drawn
    names = {field.name for field in fields(LearningTargeting) if field.init}
    drawn = {feature.partition(":")[0] for feature in drawn}
    assert names - drawn == {"data", "utility", "constraints"}


def test_the_design_of_another_problem_is_caught():
    for number in range(40):
        case = differential_case("targeting", number)
        design = solve(case.problem, time_limit=30)
        if design.succeeded and design.slacks["budget"] == 0 and not case.problem.budget_penalty:
            break
    free = solve(case.problem.without("budget"))
    assert judge(case, case.optimum(), design).grade == Grade.OPTIMAL
    assert "breaks budget" in judge(case, case.optimum(), free).reason
