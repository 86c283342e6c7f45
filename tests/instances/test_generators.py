from collections import Counter

import numpy as np
import pytest

from forestall.base.errors import InputError
from forestall.instances.files import load, save
from forestall.instances.generators import random_over_time
from forestall.studies.budget.curve import budget_curve


def test_a_seed_fixes_the_instance_and_it_survives_a_file(tmp_path):
    for seed in range(60):
        save(random_over_time((7, seed)), tmp_path / "instance.toml")
        assert load(tmp_path / "instance.toml") == random_over_time((7, seed))
    assert random_over_time((7, 0)) != random_over_time((8, 0))


def test_the_edges_are_all_drawn():
    seen = Counter()
    for problem in map(random_over_time, range(200)):
        seen.update([problem.prior.kind, problem.utility.kind, f"horizon {problem.horizon}"])
        seen["noise"] += problem.signal.noise > 0
        seen["exponent"] += problem.signal.exponent != 1
        seen["prior_step"] += problem.prior_step
        seen["no budget"] += problem.budget == 0
        seen["above"] += problem.budget > problem.sizes[0]
    assert len(seen) == 3 + 2 + 10 + 5 and min(seen.values()) >= 4


def test_a_breakpoint_budget_is_a_corner_of_the_curve():
    for seed in range(20):
        problem = random_over_time(seed, horizon=5, prior="beta", budget="breakpoint")
        assert np.isclose(budget_curve(problem).budgets, problem.budget, rtol=1e-9, atol=0).any()


@pytest.mark.parametrize(
    ("given", "message"),
    [({"seed": -1}, "seed"), ({"seed": 0, "prior": "betta"}, "Did you mean 'beta'")],
)
def test_bad_input_is_named(given, message):
    with pytest.raises(InputError, match=message):
        random_over_time(**given)
