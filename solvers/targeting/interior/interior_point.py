"""A primal-dual interior-point method that keeps a1/p + a0/(1 − p) as it is, with no cones.

The unknowns are the variables x, which begin with each person's p, and the rows' prices y. Both lie
in boxes, and the optimum is a saddle point of the Lagrangian over them. So one set of conditions
covers bounds, inequalities, equalities and soft rows. With w = (x, y) and
F = (the Lagrangian's gradient in x, minus the rows' excess):

    F(w) = push from the lower bounds − push from the upper bounds,
    each push · the distance to its bound = μ, which falls to 0.

Each step is Mehrotra's predictor and corrector, on one sparse LDLᵀ factorization.
"""

from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from ....base.arrays import Floats
from ....models.targeting.people import dot
from ....models.targeting.response import best_probability, derivatives, variance
from ...interface import Outcome, Settings
from ..standard_form import StandardForm
from .newton_system import NewtonSystem
from .norms import Norms

_TOLERANCE = 1e-10  # on the gap and on each row, relative to their sizes
_ACCEPTABLE = 1e-8  # past this, a few steps that do not help have met the limit of the arithmetic
_PATIENCE_IF_ACCEPTABLE, _PATIENCE = 3, 40  # such steps, past that point and before it
_MOST_STEPS = 250  # a backstop: most solves take a few dozen
# A start far inside the bounds costs a few steps, and one too near them can cost dozens.
_FIRST_PRICE, _FIRST_MU = 10.0, 1000.0
_LEAST_SIZE = 1e-3  # added to a scaled row's or objective's size, so that one at 0 can converge
_LEAST_VALUE = 1e-2  # likewise to a variable's, where it divides
_CANCELLED = 1e-9  # of a constant row's terms: what rounding leaves where they cancel
# A row is slack if its price's share of the objective is under both of these: the first in itself,
# and the second of the row's relative slack.
_NO_PRICE, _PRICE_BESIDE_SLACK = 1e-10, 1e-4
_REACH = 1e6  # times its size: how far a proof lets a free variable follow a trace of a charge
_CLEARLY_BROKEN = 1e-11  # of the priced rows' size: what a proof of infeasibility must show
_GAP_KEPT = 1e-4, 0.9  # the least and the most of the gap that a step aims to leave
_TO_THE_BOUNDARY = 0.9, 0.999  # how far a step goes: while the gap is wide, and near the end
_MOST_FALL = 0.5  # of p or 1 − p in a step, beyond which a variance's tangent is no guide


@dataclass(frozen=True, eq=False)
class Saddle:
    """Where the method ended. If the rows cannot hold, the prices are the proof."""

    outcome: Outcome
    x: Floats  # the columns of the standard form after the variances
    prices: Floats


def find_saddle(
    form: StandardForm, lower: Floats, upper: Floats, first_p: float, settings: Settings
) -> Saddle:
    """Solve a standard form in which each person is a cell, with these bounds on its columns.

    Everyone starts near the probability `first_p`.
    """
    program = _Program(form, lower, upper, first_p)
    if (broken := program.broken_constant_rows()).any():
        return Saddle("infeasible", program.start[: program.columns], broken)
    path = _Path(program)
    best, least_error, idle = path.saddle("finished"), np.inf, 0
    for steps in count():
        if (error := path.error()) < least_error:
            best, least_error, idle = path.saddle("finished"), error, 0
        if least_error > _ACCEPTABLE and (proof := path.proof_of_infeasibility()) is not None:
            return Saddle("infeasible", best.x, proof)
        patience = _PATIENCE if least_error > _ACCEPTABLE else _PATIENCE_IF_ACCEPTABLE
        if error <= _TOLERANCE or idle >= patience or steps == _MOST_STEPS:
            break
        if settings.out_of_time:
            return path.saddle("time_limit")
        try:
            with np.errstate(over="raise", invalid="raise", divide="raise"):
                path.step()
        except FloatingPointError:
            break
        idle += 1
    return best


class _Program:
    """The data of the conditions above, and a point to start from."""

    def __init__(self, form: StandardForm, lower: Floats, upper: Floats, first_p: float) -> None:
        n = self.people = form.people.size
        self.a0, self.a1 = form.cells.scaled_outcomes  # each has a row for each outcome
        first = form.cells.curved
        self.variance_cost, self.cost, self.offset = (
            form.cost[:first],
            form.cost[first:],
            form.offset,
        )
        self.curved, linear = csr_array(form.matrix[:, :first]), csr_array(form.matrix[:, first:])
        self.norms = Norms(form)
        linear = csr_array(linear - self.norms.terms)
        lower, upper = lower[first:], upper[first:]
        self.columns = len(lower)

        # Fixed variables move into the constant, and a row with no other has its price at once.
        free = lower < upper
        self.constant = form.constant + linear @ np.where(free, 0.0, lower)
        rounding = _CANCELLED * (np.abs(form.constant) + np.abs(self.constant - form.constant))
        self.linear = csr_array(linear @ sparse.diags_array(free * 1.0))
        self.linear.eliminate_zeros()
        self.linear_sizes = abs(self.linear)
        self.linear_t, self.curved_t = self.linear.T, self.curved.T
        in_objective = (self.cost != 0) & np.isinf(upper - lower)
        self.defining = self.linear_sizes @ in_objective > 0  # the rows that hold such a variable
        entries = sum(np.diff(own.indptr) for own in (self.linear, self.curved, self.norms.terms))
        self._empty = entries == 0
        self._due = np.where(self.constant > 0, form.most_price, form.least_price)
        self._due = np.where(self._empty & (np.abs(self.constant) > rounding), self._due, 0.0)
        settled = np.nan_to_num(self._due, posinf=0.0, neginf=0.0)
        self.lower = np.concatenate([lower, np.where(self._empty, settled, form.least_price)])
        self.upper = np.concatenate([upper, np.where(self._empty, settled, form.most_price)])
        self.free = self.lower < self.upper

        # An unknown's share of the gap along the path is in line with the people that it concerns.
        weight = np.broadcast_to(form.people.weight, n)
        others = np.full(self.columns - n, 1 / max(self.columns - n, 1))
        rows = np.clip(entries / n, 1 / n, 1.0)
        self.importance = np.concatenate([(weight + 1 / n) / 2, others, rows])

        sizes = [n, len(others), len(rows)]
        guess = np.repeat([first_p, 0.0, 0.0], sizes)
        guess[: self.columns][self.norms.is_leg] = 1.0  # a norm has no slope at 0
        margin = np.repeat([first_p / 2, 1.0, _FIRST_PRICE], sizes)
        margin = np.minimum(margin, (self.upper - self.lower) / 4)
        self.start = np.clip(guess, self.lower + margin, self.upper - margin)

    @property
    def sloped(self) -> list[csr_array]:
        """The rows' terms in each outcome's variance, on the columns of p, and then `squares`."""
        firsts = range(0, self.curved.shape[1], self.people)
        outcomes = [self.curved[:, first : first + self.people] for first in firsts]
        shape = self.linear.shape
        widened = [csr_array((own.data, own.indices, own.indptr), shape) for own in outcomes]
        return [*widened, self.norms.squares]

    def broken_constant_rows(self) -> Floats:
        """Prices of ±1 on the hard rows that no free variable can mend, and 0 on the rest."""
        return np.where(np.isinf(self._due), np.sign(self._due), 0.0)

    def variances(self, p: Floats) -> Floats:
        """The variance columns at these probabilities."""
        return variance(self.a0, self.a1, p).ravel()

    def by_person(self, weights: Floats, table: Floats) -> Floats:
        """Σ weight · entry over each person's outcomes, given a weight for each variance column."""
        return np.asarray(np.einsum("ij,ij->j", weights.reshape(table.shape), table))


class _Path:
    """The current point, which `step` moves along the central path."""

    def __init__(self, program: _Program) -> None:
        self.program, self.w = program, program.start
        below = np.flatnonzero(program.free & np.isfinite(program.lower))
        above = np.flatnonzero(program.free & np.isfinite(program.upper))
        self.bounded = np.concatenate([below, above])  # the unknown that each finite bound is on
        self.sides = np.repeat([1.0, -1.0], [len(below), len(above)])
        bounds = np.concatenate([program.lower[below], program.upper[above]])
        self.distances = self.sides * (self.w[self.bounded] - bounds)
        self.importance = program.importance[self.bounded]
        self.pushes = _FIRST_MU * self.importance / self.distances
        self.system = NewtonSystem(program.linear, program.sloped, program.free)
        self._measure()

    @property
    def p(self) -> Floats:
        return np.asarray(self.w[: self.program.people])

    def saddle(self, outcome: Outcome) -> Saddle:
        """The current point, with no price on the rows that are clearly slack."""
        x, y = np.split(self.w.clip(self.program.lower, self.program.upper), [self.program.columns])
        if outcome == "finished":
            is_cap = self.program.lower[self.program.columns :] == 0
            shares = y * self.row_sizes / self.objective_size
            slack = -self.excess / self.row_sizes
            y[is_cap & (shares < np.minimum(_NO_PRICE, _PRICE_BESIDE_SLACK * slack))] = 0.0
        return Saddle(outcome, x, y)

    def error(self) -> float:
        """The largest of the relative gap, the rows' residuals and the gradient's."""
        program = self.program
        on_x, on_rows = np.split(np.abs(self.residual), [program.columns])
        reach = np.abs(self.w[: program.columns])
        reach[program.people :] += 1
        gap = dot(self.distances, self.pushes) + dot(on_x, reach)
        gap += dot(on_rows, np.abs(self.w[program.columns :]))
        return float(max(gap / self.objective_size, (on_rows / self.row_sizes).max()))

    def proof_of_infeasibility(self) -> Floats | None:
        """Prices on the hard rows at which even the cheapest x breaks one (Farkas), if found.

        Where the rows cannot hold, the current prices grow along such a proof. The part of them
        that pays for an objective's own variables can spoil it, so it is also tried without that.
        """
        program = self.program
        y = self.w[program.columns :].clip(program.lower[program.columns :], None)
        hard = y * np.isinf(program.upper[program.columns :])
        candidates = [hard, hard * ~program.defining] if program.defining.any() else [hard]
        return next((prices for prices in candidates if self._is_proof(prices)), None)

    def _is_proof(self, prices: Floats) -> bool:
        if not prices @ self.excess > 0:
            return False
        program, n = self.program, self.program.people
        x = self.w[: program.columns]
        charges, on_variance = program.linear_t @ prices, program.curved_t @ prices
        if program.norms.outweigh(charges, prices):
            charges[program.norms.is_leg] = 0
        reach = _REACH * (1 + np.abs(x))
        lower = np.where(np.isinf(program.lower[: len(x)]), -reach, program.lower[: len(x)])
        upper = np.where(np.isinf(program.upper[: len(x)]), reach, program.upper[: len(x)])
        cheapest = np.where(charges > 0, lower, upper)
        if on_variance.any():
            a0, a1 = (program.by_person(on_variance, a) for a in (program.a0, program.a1))
            cheapest[:n] = best_probability(a0, a1, charges[:n], lower[:n], upper[:n], self.p)
        least = charges @ cheapest + on_variance @ program.variances(cheapest[:n])
        size = np.abs(prices) @ self.row_sizes
        return bool(least + prices @ program.constant > _CLEARLY_BROKEN * size)

    def step(self) -> None:
        """Move towards a point of the central path with a smaller μ."""
        program, n = self.program, self.program.people
        x, y = np.split(self.w, [program.columns])
        barriers = self.pushes / self.distances
        diagonal = np.asarray(np.bincount(self.bounded, barriers, len(self.w)), np.float64)
        diagonal[:n] += program.by_person(self.variance_weights, self.curvatures)
        # This leaves out a norm's lack of curvature along its slope, where its row holds the step.
        diagonal[: program.columns] += self.pull_on_legs
        charges = np.abs(program.cost) + np.abs(y) @ program.linear_sizes
        self.system.factor(
            diagonal, [*self.slopes, self.slopes_of_legs], charges / (np.abs(x) + _LEAST_VALUE)
        )

        # The predictor aims at μ = 0. How far it gets sets the μ that the corrector aims at.
        products = self.distances * self.pushes
        gap = products.sum()
        _, distances, pushes = self._direction(-products, refine=False)
        length = self._longest(distances, pushes)
        predicted = dot(self.distances + length * distances, self.pushes + length * pushes)
        next_gap = gap * np.clip((predicted / gap) ** 3, *_GAP_KEPT)
        aim = self.importance * (next_gap / self.importance.sum())
        second_order = length * distances * pushes
        move, distances, pushes = self._direction(aim - products - second_order, refine=True)

        to_boundary = np.clip(1 - gap / self.objective_size, *_TO_THE_BOUNDARY)
        length = to_boundary * self._longest(distances, pushes)
        if program.curved.nnz:
            fastest_fall = np.maximum(-move[:n] / self.p, move[:n] / (1 - self.p)).max()
            length = min(length, _MOST_FALL / max(fastest_fall, _MOST_FALL))
        self.w = self.w + length * move
        self.w[:n] = self.p.clip(program.lower[:n], program.upper[:n])
        self.distances += length * distances
        self.pushes += length * pushes
        self._measure()

    def _measure(self) -> None:
        """Evaluate the rows, the objective and the conditions' residual at the current point."""
        program = self.program
        x, y = np.split(self.w, [program.columns])
        variances = program.variances(self.p)
        lengths, over_lengths = program.norms.at(x)
        curved = program.curved @ variances + lengths
        self.excess = program.linear @ x + curved + program.constant
        terms = program.linear_sizes @ np.abs(x) + curved + np.abs(program.constant)
        self.row_sizes = terms + _LEAST_SIZE
        self.variance_weights = program.variance_cost + program.curved_t @ np.maximum(y, 0)
        objective = program.cost @ x + program.variance_cost @ variances + program.offset
        soft = np.isfinite(program.upper[program.columns :])
        self.objective_size = abs(objective + (y * soft) @ self.excess) + _LEAST_SIZE

        self.slopes, self.curvatures = derivatives(program.a0, program.a1, 0.0, self.p)
        self.slopes_of_legs = x * over_lengths
        self.pull_on_legs = (y @ program.norms.squares) * over_lengths
        gradient = program.cost + program.linear_t @ y + self.pull_on_legs * x
        gradient[: program.people] += program.by_person(self.variance_weights, self.slopes)
        pushes = np.bincount(self.bounded, self.sides * self.pushes, len(self.w))
        self.residual = (np.concatenate([gradient, -self.excess]) - pushes) * program.free

    def _direction(self, change: Floats, *, refine: bool) -> tuple[Floats, Floats, Floats]:
        """The Newton step that removes the residual, and changes each distance · push so much."""
        pull = np.bincount(self.bounded, self.sides * change / self.distances, len(self.w))
        move = self.system.solve(pull - self.residual, refine=refine)
        distances = self.sides * move[self.bounded]
        return move, distances, (change - self.pushes * distances) / self.distances

    def _longest(self, distances: Floats, pushes: Floats) -> float:
        """The longest step, up to 1, that leaves no distance and no push negative."""
        fastest = -min((distances / self.distances).min(), (pushes / self.pushes).min())
        return 1 / max(float(fastest), 1.0)
