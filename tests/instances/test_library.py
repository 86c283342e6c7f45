import pytest

from forestall.instances.best_known import BEST_KNOWN
from forestall.instances.library import LIBRARY, TIERS, matching
from forestall.solvers import solve


@pytest.mark.parametrize("entry", matching("tiny") + matching("small"), ids=lambda e: e.name)
def test_seeded_instances_have_their_best_known_values(entry):
    assert solve(entry.build()).objective == pytest.approx(entry.best.objective, rel=1e-7)


@pytest.mark.parametrize(
    ("name", "independent"),
    [
        ("horizon-12", 0.036828234571141816),
        ("horizon-52", 0.08113961840332068),
        ("rare-30", 1.947923519274522e-05),
        ("cap-24", 0.04736615891573219),
        ("units-24", 0.04736615891573219e8),
        ("rounds-12", 0.0346221209594117),
    ],
)
def test_best_known_values_match_independent_ones(name, independent):
    assert BEST_KNOWN[name].objective == pytest.approx(independent, rel=1e-10, abs=0)


def test_every_instance_has_a_value_and_one_tier():
    assert set(BEST_KNOWN) == set(LIBRARY)
    assert sorted(e.name for tier in TIERS for e in matching(tier)) == sorted(LIBRARY)
    assert [e.size for e in matching("Cap-*")] == [e.size for e in matching("cap")] != []
