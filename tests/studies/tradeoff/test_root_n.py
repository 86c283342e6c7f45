import numpy as np
import pytest

from forestall.base.errors import InputError
from forestall.instances.files import load
from forestall.studies.tradeoff.root_n import root_n


def test_errors_fall_at_the_root_n_rate():
    study = root_n(load("outreach"), (2000, 200_000), repeats=40, workers=1)
    assert list(study.slopes.values()) == pytest.approx([-0.5] * 3, abs=0.1)


def test_a_seed_fixes_the_study_and_unusable_samples_are_counted():
    first, second = (
        root_n(load("outreach-fair"), (3, 300), repeats=3, seed=4, workers=1) for _ in range(2)
    )
    assert first.to_dict() == second.to_dict()
    assert first.unusable == (3, 0)  # three people cannot cover four regions
    assert np.isnan(first.errors["spend"][0])


def test_one_size_is_not_a_rate():
    with pytest.raises(InputError, match="two different sizes"):
        root_n(load("outreach"), (100, 100))
