"""The second model of learning and targeting: dense rows, handed straight to Clarabel.

An expression is a matrix with a row for each entry. Its columns are each person's p, each person's
variance, the user's own variables, and the constant 1. Integers are tried one choice at a time.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.sparse import csc_array

from ...base.arrays import Floats
from .case import FEASIBILITY, Score, Undecided

_OWN_COLUMNS = 64
_EXACT = 1e-9  # how closely this model's own optimum must keep its rows


@dataclass(frozen=True)
class Rows:
    """`excess <= 0`, or `== 0`, entry by entry."""

    name: str
    excess: Floats
    equality: bool
    penalty: float | None


class PlainModel:
    """Rows and an objective, for people with these variances and bounds.

    Attributes:
        p: Each person's probability, as an expression.
        variances: Each person's a1/p + a0/(1 − p), which is 0 if they are held at 0 or 1.
        one: The constant 1.
        objective: The expression to minimise before penalties. The caller sets it.
    """

    def __init__(self, a0: Floats, a1: Floats, lower: Floats, upper: Floats, guess: Floats) -> None:
        n = self._size = len(a0)
        self._in_trial = (upper > 0) & (lower < 1)
        self._a0, self._a1, self._lower, self._upper = a0, a1, lower, upper
        self._columns = np.eye(2 * n + _OWN_COLUMNS + 1)
        self.p, self.variances = self._columns[:n], self._columns[n : 2 * n]
        self.one = self._columns[-1:]
        self.objective = 0 * self.one
        self.rows: list[Rows] = []
        self._own: dict[str, slice] = {}
        self._choices: dict[int, range] = {}  # by column, the values of each integer
        self._guess = guess
        self._units = self._point(guess, np.zeros(_OWN_COLUMNS))

    def variable(self, name: str, size: int, unit: float, whole: range | None = None) -> Floats:
        """New variables of about the size `unit`, or else integers with the values in `whole`."""
        start = max((span.stop for span in self._own.values()), default=2 * self._size)
        span = self._own[name] = slice(start, start + size)
        self._units[span] = unit
        if whole is not None:
            self._choices |= dict.fromkeys(range(span.start, span.stop), whole)
        return self._columns[span]

    def at_guess(self, expression: Floats) -> Floats:
        """An expression's entries at the guess, if it holds no variable of the user's."""
        return expression @ self._units

    def size(self, expression: Floats) -> Floats:
        """The sum of the sizes of each entry's terms at the guess, or 1 if it has none."""
        sizes = np.abs(expression) @ self._units
        return np.where(sizes > 0, sizes, 1.0)

    def score(self, p: Floats, variables: Mapping[str, Floats]) -> Score:
        """The objective of a design, and the hard rows that it breaks."""
        own = np.zeros(len(self._units))
        for name, span in self._own.items():
            own[span] = variables[name]
        return self._score(self._point(p, own[2 * self._size : -1]), FEASIBILITY)

    def optimum(self) -> float | None:
        """The least objective, or None if the rows cannot hold."""
        found = (self._optimum_with(fixed) for fixed in self._integer_choices())
        return min((objective for objective in found if objective is not None), default=None)

    def _point(self, p: Floats, own: Floats) -> Floats:
        inside = np.where(self._in_trial, p, 0.5)
        variances = self._in_trial * (self._a1 / inside + self._a0 / (1 - inside))
        return np.concatenate([p, variances, own, [1.0]])

    def _score(self, point: Floats, tolerance: float) -> Score:
        p, objective = point[: self._size], float((self.objective @ point)[0])
        outside = (p < self._lower * (1 - tolerance)) | (p > self._upper * (1 + tolerance))
        broken = ["bounds"] * bool(outside.any())
        for column, whole in self._choices.items():
            broken += ["integers"] * (point[column] not in whole)
        for rows in self.rows:
            excess = rows.excess @ point
            over = np.abs(excess) if rows.equality else np.maximum(excess, 0)
            size = np.abs(rows.excess) @ (
                np.abs(point) + 1e-3 * np.maximum(self._units, self._ones)
            )
            if rows.penalty is not None:
                objective += rows.penalty * over.sum()
            elif (over > tolerance * size).any():
                broken.append(rows.name)
        return Score(objective, tuple(broken))

    @property
    def _ones(self) -> Floats:
        """1 for each p, which is the most that it can be, and 0 for the other columns."""
        return np.asarray(self.p.sum(axis=0))

    def _integer_choices(self) -> Iterator[dict[int, int]]:
        for values in product(*self._choices.values()):
            yield dict(zip(self._choices, values, strict=True))

    def _optimum_with(self, fixed: Mapping[int, int]) -> float | None:
        """Solve, and again around the answer, until two tries agree on a feasible point."""
        guess, last = self._guess, None
        for _ in range(4):
            status, point = self._solve(fixed, guess)
            if status == "PrimalInfeasible":
                return None
            if status in ("Solved", "AlmostSolved"):
                score, guess = self._score(point, _EXACT), point[: self._size]
                agrees = last is not None and np.isclose(last, score.objective, 1e-7, 0)
                if not score.broken and (agrees or status == "Solved"):
                    return score.objective
                last = score.objective
            else:
                guess = np.sqrt(guess * self._lower)
        raise Undecided(f"Clarabel ended with {status}.")

    def _solve(self, fixed: Mapping[int, int], guess: Floats) -> tuple[str, Floats]:
        """One cone program, in which every unknown is of order 1 at the guess.

        Its unknowns are each p, guess/p, (1 − guess)/(1 − p), the user's continuous variables, and
        the soft rows' overshoots. The last column is the constant.
        """
        import clarabel

        n, trial = self._size, np.flatnonzero(self._in_trial)
        spans = self._own.values()
        free = [c for span in spans for c in range(span.start, span.stop) if c not in fixed]
        soft = sum(len(rows.excess) for rows in self.rows if rows.penalty is not None)
        unknowns = np.eye(3 * len(trial) + len(free) + soft + 1)
        ratio, treated, control, own, overshoots, one = np.split(
            unknowns, np.cumsum([len(trial)] * 3 + [len(free), soft])
        )
        near = guess[trial, None]
        columns = np.zeros((len(self._units), len(unknowns)))  # this model's, in the unknowns
        columns[:n] = self._lower[:, None] * one
        columns[trial] = p = near * ratio
        columns[n + trial] = self._a1[trial, None] / near * treated
        columns[n + trial] += self._a0[trial, None] / (1 - near) * control
        columns[free] = self._units[free, None] * own
        columns[[*fixed, -1]] = np.array([*fixed.values(), 1.0])[:, None] * one

        cost = self.objective @ columns
        scale = np.abs(cost).sum() or 1.0
        zeros = [np.zeros((0, len(unknowns)))]
        caps = [(self._lower[trial, None] * one - p) / near, p - self._upper[trial, None] * one]
        caps.append(-overshoots)
        for rows in self.rows:
            excess = rows.excess @ columns
            size = (
                np.abs(excess).sum(axis=1, keepdims=True) + 1e-9 * self.size(rows.excess)[:, None]
            )
            excess = excess / size
            if rows.penalty is not None:
                over, overshoots = np.split(overshoots, [len(excess)])
                cost = cost + rows.penalty * size.T @ over
                caps += [excess - over, -excess - over] if rows.equality else [excess - over]
                continue
            constant = ~excess[:, :-1].any(axis=1)
            left = excess[constant, -1]
            if ((np.abs(left) if rows.equality else left) > 1e-6).any():
                return "PrimalInfeasible", guess
            (zeros if rows.equality else caps).append(excess[~constant])
        # A variance that nothing reads would drift upwards, and Clarabel's tolerance with it.
        everything = np.vstack([self.objective, *(rows.excess for rows in self.rows)])
        read = everything[:, n + trial].any(axis=0)
        cones = [
            np.stack([inverse + x, inverse - x, 2 * one.repeat(len(x), axis=0)], axis=1)[read]
            for inverse, x in ((treated, ratio), (control, (one - p) / (1 - near)))
        ]
        matrix = np.vstack([*zeros, *caps, -np.concatenate(cones).reshape(-1, len(unknowns))])
        kinds = [
            clarabel.ZeroConeT(sum(map(len, zeros))),
            clarabel.NonnegativeConeT(sum(map(len, caps))),
            *[clarabel.SecondOrderConeT(3)] * (2 * int(read.sum())),
        ]
        settings = clarabel.DefaultSettings()
        settings.verbose = False
        settings.tol_feas = settings.tol_gap_abs = settings.tol_gap_rel = 1e-10
        no_squares = csc_array((len(unknowns) - 1,) * 2)
        solution = clarabel.DefaultSolver(
            no_squares,
            cost[0, :-1] / scale,
            csc_array(matrix[:, :-1]),
            -matrix[:, -1],
            kinds,
            settings,
        ).solve()
        point = columns @ np.append(solution.x, 1.0)
        p = point[:n].clip(self._lower, self._upper)
        return str(solution.status), self._point(p, point[2 * n : -1])
