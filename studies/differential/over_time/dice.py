"""Small helpers for drawing instances."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.random import Generator

Item = TypeVar("Item")


class Dice:
    """A generator whose draws are plain Python values, which print as a person would type them."""

    def __init__(self, rng: Generator) -> None:
        self.rng = rng

    def chance(self, probability: float) -> bool:
        """True with this probability."""
        return bool(self.rng.random() < probability)

    def whole(self, least: int, most: int) -> int:
        """A whole number, with both ends possible."""
        return int(self.rng.integers(least, most + 1))

    def number(self, low: float, high: float) -> float:
        """A log-uniform number of four digits."""
        return float(f"{np.exp(self.rng.uniform(np.log(low), np.log(high))):.4g}")

    def numbers(self, count: int, low: float, high: float) -> list[float]:
        """Several such numbers."""
        return [self.number(low, high) for _ in range(count)]

    def shares(self, count: int) -> list[float]:
        """Shares that sum to 1, of which some may be 0."""
        weights = np.array(self.numbers(count, 0.03, 1)) * (self.rng.random(count) < 0.85)
        weights[self.whole(0, count - 1)] += 0.1
        return [float(share) for share in weights / weights.sum()]

    def one_of(self, items: Sequence[Item]) -> Item:
        """Any of the items."""
        return items[self.whole(0, len(items) - 1)]

    def weighted(self, weights: Mapping[Item, float]) -> Item:
        """One of the keys, with a chance in proportion to its weight."""
        chances = np.array(list(weights.values()))
        return list(weights)[self.rng.choice(len(chances), p=chances / chances.sum())]
