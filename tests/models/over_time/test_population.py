import pytest

from forestall.base.errors import InputError
from forestall.models import OverTimeAllocation, Population
from forestall.solvers import solve


class Staying(Population):
    def start(self):
        return {1: 0.5, 0: 0.5}

    def failure(self, step, state):
        return 0.2 * state

    def moves(self, step, state):
        return {state: 1}


def optimum(population, **fields):
    return solve(
        OverTimeAllocation(population=population, horizon=2, budget=0.5, **fields)
    ).objective


def test_a_reward_may_be_a_function_given_to_the_instance():
    population = Staying()
    population.reward = lambda step, state: -state
    # Treating the half in state 1 saves 0.2 failures each, and 0.8 rewards of −1.
    assert optimum(population) == pytest.approx(0.5)


@pytest.mark.parametrize("method", ["start", "failure", "moves", "reward", "rank"])
def test_a_table_in_place_of_a_method_is_refused(method):
    with pytest.raises(InputError, match=f"Tabled.{method} must be a method"):
        optimum(type("Tabled", (Staying,), {method: {0: 0, 1: 1}})())


def test_efficacy_goes_by_a_states_name_and_not_by_when_it_was_found():
    assert optimum(Staying(), efficacy={0: 1, 1: 0.1}) == pytest.approx(0.01)
    with pytest.raises(InputError, match="table by state"):
        optimum(Staying(), efficacy=[1, 0.1])
