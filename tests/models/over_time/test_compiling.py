"""The compiled passes run whatever state Numba's cache is in."""

import numba
import pytest
from numba.core import caching

from forestall.models import BetaPrior, OverTimeAllocation
from forestall.models.over_time import passes


def mass_by_compiled_passes(monkeypatch):
    """As a new process would find it."""
    monkeypatch.setattr(passes, "_compiled", {})
    monkeypatch.setattr(passes, "_seconds_spent", 1e9)
    return OverTimeAllocation(prior=BetaPrior(1, 1), horizon=2, budget=1).lattice.mass.sum()


def test_with_nowhere_to_write_the_cache(monkeypatch):
    def refuse(locator):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert mass_by_compiled_passes(monkeypatch) == pytest.approx(1 + 2 / 3)


def test_with_empty_cache_files(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    mass_by_compiled_passes(monkeypatch)
    files = list(tmp_path.rglob("*.nb?"))
    for file in files:
        file.write_bytes(b"")
    assert files and mass_by_compiled_passes(monkeypatch) == pytest.approx(1 + 2 / 3)
