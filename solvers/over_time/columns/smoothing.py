"""The prices to try next. The master's own swing widely, so steadier ones are tried first.

They lie part of the way from the best prices so far towards the master's (Wentges's smoothing), and
are then tilted towards the direction in which the bound falls fastest.
"""

from dataclasses import dataclass

import numpy as np

from ....base.arrays import Flags, Floats

_TILT_WITH_MANY_PARTS = 0.4  # of the way downhill; with few parts it is the directions' cosine
_LONG_SEARCH = 80  # rounds, within which most searches end with no more smoothing
_FADING = 1 / 15  # which halves the usual stride in fifty rounds
_STRIDE_FACTOR = 1.4  # by which a stride that proved short grows, and one that proved long shrinks
_LEAST_STRIDE = 0.05  # below it, the new columns hardly differ from the old


@dataclass
class Smoothing:
    """The best prices of one search, and the way on from them.

    Attributes:
        stride: How far to go from the best prices, as a share of the distance to the master's.
        is_equality: The rows whose prices may be below 0.
        norms: Each row's length. Directions are compared as if every row had the length 1.
        may_tilt: The rows whose prices may be tilted. Those of rows with free variables may not,
            since the bound is finite only while they balance.
        has_many_parts: Whether parts are so many that the bound is nearly smooth. Its slope is
            then a better guide than the master, and also shows whether a stride was too long.
        fading: Without that guide, what each round of a long search adds to 1 / `stride`. It is
            long because the master's prices swing.
        best: The prices of the lowest bound so far.
        bound: That bound.
    """

    stride: float
    is_equality: Flags
    norms: Floats
    may_tilt: Flags
    has_many_parts: bool
    fading: float = _FADING
    best: Floats | None = None
    bound: float = np.inf
    _excess: Floats | None = None
    _rounds: int = 0

    def towards(self, masters: Floats) -> list[Floats]:
        """The prices to try in turn, given the master's."""
        if self.best is None or self._excess is None:
            return [masters]
        step = masters - self.best
        downhill = np.where(self.is_equality | (self.best > 0), self._excess, self._excess.clip(0))
        rows, norms = self.may_tilt, self.norms[self.may_tilt]
        step[rows] = self._tilted(step[rows] * norms, downhill[rows] / norms) / norms
        prices = self.best + self.stride * step
        return [np.where(self.is_equality, prices, prices.clip(0)), masters]

    def record(self, prices: Floats, bound: float, excess: Floats) -> None:
        """Take in the bound at some prices, and by how much their policies exceed each row."""
        self._rounds += 1
        if self.may_tilt.any() and self.has_many_parts and self.best is not None:
            could_go_further = excess @ (prices - self.best) > 0
            self.stride *= _STRIDE_FACTOR if could_go_further else 1 / _STRIDE_FACTOR
            self.stride = min(max(self.stride, _LEAST_STRIDE), 1.0)
        elif not self.has_many_parts and self._rounds > _LONG_SEARCH:
            self.stride = max(1 / (1 / self.stride + self.fading), _LEAST_STRIDE)
        if bound <= self.bound:
            self.best, self.bound, self._excess = prices, bound, excess

    def _tilted(self, step: Floats, downhill: Floats) -> Floats:
        """A step of the same length, turned part of the way downhill."""
        length, steepness = np.linalg.norm(step), np.linalg.norm(downhill)
        if not (length and steepness):
            return step
        cosine = float(downhill @ step / (length * steepness))
        tilt = _TILT_WITH_MANY_PARTS if self.has_many_parts else max(cosine, 0.0)
        direction = tilt * downhill / steepness + (1 - tilt) * step / length
        return np.asarray(direction * length / np.linalg.norm(direction))
