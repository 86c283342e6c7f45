"""The same problems, as a careful user of highspy or CVXPY would solve them.

No solver of forestall's is used. The rival reads the states and the rows from the problem, and is
not charged for building them, nor for checking its answer. It has every advantage that we know of:

- Over time, the model is one sparse matrix, well scaled, with rare states left out.
- An LP is run on both the interior point method and the simplex method, and the faster counts.
- Rank binaries are added only to the queues whose order breaks, and cannot be mended for nothing.
- In targeting, sums that many rows share become variables, and binaries get a best-first search.
"""

import heapq
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from time import perf_counter, process_time
from types import SimpleNamespace

import cvxpy as cp
import highspy
import numpy as np
from scipy import sparse

from forestall.models import LearningTargeting, NativeRule

GAP = 1e-6  # relative, as forestall's own
RARE = 1e-7  # a state that holds less of its group is left out
TOLERANCE = 1e-6


@dataclass
class Outcome:
    """The best objective found, if any, whether it is proved, and the CPU seconds spent."""

    objective: float | None
    is_proved: bool
    seconds: float
    method: str
    bound: float | None = None


def rival(problem, seconds):
    """The best outcome among the methods that suit the problem, each with so much CPU time."""
    if isinstance(problem, LearningTargeting):
        return on_clarabel(problem, seconds)
    first = on_highs(problem, "ipm", seconds)
    if first.method != "ipm":
        return first
    second = on_highs(problem, "simplex", min(seconds, first.seconds))
    is_better = second.is_proved and (second.seconds < first.seconds or not first.is_proved)
    return second if is_better else first


def wall_seconds(cpu_seconds):
    """The time limit that gives so much CPU time, at the machine's present load."""
    cpu_began, wall_began = process_time(), perf_counter()
    while process_time() < cpu_began + 0.05:
        pass
    return cpu_seconds * max(1.0, (perf_counter() - wall_began) / (process_time() - cpu_began))


def is_widely_read(program, block):
    """Whether the rows read a block so often that variables for its sums make a sparser model."""
    terms = [row.excess.terms[block] for row in program.rows if block in row.excess.terms]
    return sum(matrix.nnz for matrix in terms) > 2 * block.size


# Over time


@dataclass
class SparseModel:
    """A linear model to maximise. A *term* is a matrix with the columns that it multiplies."""

    bounds: list = field(default_factory=list)
    limits: list = field(default_factory=list)
    entries: list = field(default_factory=list)
    gains: list = field(default_factory=list)
    width: int = 0
    height: int = 0

    def variables(self, count, lower=0.0, upper=1.0, is_integer=False):
        self.bounds.append([np.broadcast_to(own, count) for own in (lower, upper, is_integer)])
        self.width += count
        return np.arange(self.width - count, self.width)

    def require(self, terms, least=-np.inf, most=np.inf):
        count = terms[0][0].shape[0]
        for matrix, columns in terms:
            matrix = matrix.tocoo()
            self.entries.append((matrix.data, self.height + matrix.row, columns[matrix.col]))
        self.limits.append([np.broadcast_to(own, count) for own in (least, most)])
        self.height += count

    @property
    def has_integers(self):
        return any(is_integer.any() for _, _, is_integer in self.bounds)

    def to_highs(self, unit):
        """The model on one thread, with the objective in this unit, and small rows scaled up."""
        values, rows, columns = map(np.concatenate, zip(*self.entries, strict=True))
        lower, upper, is_integer = map(np.concatenate, zip(*self.bounds, strict=True))
        least, most = map(np.concatenate, zip(*self.limits, strict=True))
        matrix = sparse.csr_array((values, (rows, columns)), (self.height, self.width))
        largest = abs(matrix).max(axis=1).toarray()
        divisor = np.where(largest > 0, np.minimum(largest, 1), 1)
        matrix.data /= np.repeat(divisor, np.diff(matrix.indptr))
        gain = np.zeros(self.width)
        for amounts, places in self.gains:
            gain[places] += amounts / unit

        highs = highspy.Highs()
        highs.silent()
        highs.setOptionValue("threads", 1)
        highs.setMaximize()
        highs.addVars(self.width, lower.astype(float), upper.astype(float))
        highs.changeColsCost(self.width, np.arange(self.width), gain)
        stored = matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data
        highs.addRows(self.height, least / divisor, most / divisor, *stored)
        if len(whole := np.flatnonzero(is_integer)):
            highs.changeColsIntegrality(len(whole), whole, np.ones(len(whole), np.uint8))
        return highs


class Allocation(SparseModel):
    """An over-time problem, whose variables are the shares of each state treated and left."""

    def __init__(self, problem, ordered_queues=()):
        super().__init__()
        self.problem = problem
        lattice, program, decision = problem.lattice, problem.program, problem.decision
        group_size = np.asarray(problem.sizes)[lattice.group]
        self.states = np.flatnonzero(lattice.mass > RARE * group_size)
        self.mass = lattice.mass[self.states]
        self.each = sparse.eye_array(len(self.states), format="csr")
        self.any_treatment = sparse.hstack([self.each] * lattice.treatments, format="csr")
        self.treated = self.variables(lattice.treatments * len(self.states))
        self.left = self._remainder(decision.left)
        self.own = {
            block: self.variables(block.size, block.lower, block.upper, block.integer)
            for block in program.variables
        }
        self.readings = {block: self._reading(block) for block in program.blocks}
        self.gains += [(m.toarray()[0], places) for m, places in self._terms(program.objective)]
        for row in program.rows:
            self._add_row(row)
        if decision.rounds in self.own:
            is_held = self.own[decision.rounds][lattice.step[self.states] - 1]
            self.require([(self.any_treatment, self.treated), (-self.each, is_held)], most=0)
        if ordered_queues:
            self._keep_order(ordered_queues)

    def _inflow(self, transition):
        """The share of each state that a whole state of the step before sends to it."""
        moves = transition[self.states][:, self.states].T
        return sparse.diags_array(1 / self.mass) @ moves @ sparse.diags_array(self.mass)

    def _remainder(self, block):
        """Variables for who goes on from each state, with the balance of each state."""
        lattice, remaining = self.problem.lattice, self.variables(len(self.states))
        removed = self.problem.decision.remainders[block][:, self.states]
        terms = [
            (self.each - self._inflow(lattice.transition), remaining),
            (self.any_treatment @ sparse.diags_array(removed.ravel()), self.treated),
        ]
        by_treatment = self.treated.reshape(lattice.treatments, -1)
        for number, onward in lattice.onward.items():
            terms.append((-self._inflow(onward.transition), by_treatment[number]))
        entering = lattice.arrivals[self.states] / self.mass
        self.require(terms, entering, entering)
        return remaining

    def _reading(self, block):
        """The term that gives a block's values."""
        lattice, decision = self.problem.lattice, self.problem.decision
        whole_block = sparse.eye_array(block.size, format="csc")
        if block in self.own:
            return whole_block, self.own[block]
        if block is decision.share:
            offsets = lattice.size * np.arange(lattice.treatments)[:, None]
            return whole_block[:, (offsets + self.states).ravel()], self.treated
        if block in decision.remainders:
            is_left = block is decision.left or (lattice.efficacies == 1).all()
            return whole_block[:, self.states], self.left if is_left else self._remainder(block)
        amounts = (decision.tallies[block][:, self.states] * self.mass).ravel()
        places = decision.tally_index[:, self.states].ravel(), np.arange(len(amounts))
        sums = sparse.csr_array((amounts, places), (block.size, len(amounts))), self.treated
        if not is_widely_read(self.problem.program, block):
            return sums
        totals = self.variables(block.size, -np.inf, np.inf)
        self.require([sums, (-whole_block, totals)], 0, 0)
        return whole_block, totals

    def _terms(self, expression):
        terms = [(sparse.csr_array((len(expression), 0)), self.treated[:0])]
        for block, matrix in expression.terms.items():
            reading, columns = self.readings[block]
            terms.append((matrix @ reading, columns))
        return terms

    def _add_row(self, row):
        terms, limit = self._terms(row.excess), -row.excess.constant
        if row.penalty is not None:
            for sign in (-1, 1) if row.equality else (-1,):
                slack = self.variables(len(limit), upper=np.inf)
                terms.append((sign * sparse.eye_array(len(limit)), slack))
                self.gains.append((-row.penalty, slack))
        self.require(terms, limit if row.equality else -np.inf, limit)

    def _keep_order(self, queues):
        """Nobody in a state is treated unless the state next above it is emptied."""
        lattice = self.problem.lattice
        queue = lattice.queues.queue[self.states]
        in_line = np.lexsort((lattice.rank[self.states], queue))
        below, above = in_line[:-1], in_line[1:]
        is_pair = (queue[below] == queue[above]) & np.isin(queue[below], list(queues))
        below, above = below[is_pair], above[is_pair]
        reached = self.variables(len(below), is_integer=True)
        pair = sparse.eye_array(len(below), format="csr")
        self.require([(self.any_treatment[below], self.treated), (-pair, reached)], most=0)
        self.require([(self.each[above], self.left), (pair, reached)], most=1)
        followed = np.flatnonzero(above[:-1] == below[1:])
        self.require([(pair[followed] - pair[followed + 1], reached)], most=0)

    def queues_needing_binaries(self, solution, objective):
        """The queues that are out of order, unless serving them in order is just as good."""
        lattice = self.problem.lattice
        if not self.problem.ranked or lattice.onward:
            return set()
        shares = self.any_treatment @ solution[self.treated].clip(0, 1)
        treated = np.bincount(self.states, shares * self.mass, lattice.size)
        left = lattice.mass - lattice.flow(treated)
        left[left <= TOLERANCE * lattice.mass] = 0
        passing = lattice.queues.out_of_order(treated, left) / treated.sum()
        if passing.sum() <= TOLERANCE:
            return set()
        if self._worth_in_order(solution, treated) >= objective - GAP * abs(objective):
            return set()
        return set(lattice.queues.queue[passing > TOLERANCE / 100].tolist())

    def _worth_in_order(self, solution, treated):
        """The objective if each queue's places go to its front, or -inf if that breaks a row."""
        lattice, program = self.problem.lattice, self.problem.program
        places = np.bincount(lattice.queues.queue, treated)
        policy = lattice.roll_out(lambda at, present: lattice.queues.fractions(at, present, places))
        values = self.problem.decision.values(policy, lattice.present(policy), program.blocks)
        values |= {block: solution[columns] for block, columns in self.own.items()}
        worth = program.objective.value(values)[0]
        for row in program.rows:
            if row.penalty is not None:
                worth -= row.penalty * row.violation(values).sum()
            elif (row.violation(values) > TOLERANCE * program.magnitude(row)).any():
                return -np.inf
        return worth


def run_highs(highs, method, seconds):
    """Run for so much CPU time. HiGHS's own limit counts the time that other jobs take."""
    end = process_time() + seconds
    highs.setOptionValue("mip_rel_gap", GAP)
    highs.setOptionValue("run_crossover", "choose")  # only if the interior point is imprecise
    highs.setOptionValue("solver", "choose" if method == "mip" else method)
    if method != "simplex":
        interrupts = highs.cbMipInterrupt if method == "mip" else highs.cbIpmInterrupt
        interrupts.subscribe(lambda event: event.interrupt(process_time() > end))
        highs.run()
        return
    # A callback at every pivot would slow the simplex method, but it resumes where it stopped.
    while process_time() < end:
        highs.setOptionValue("time_limit", highs.getRunTime() + max(end - process_time(), 0.2))
        highs.run()
        if highs.getModelStatus() != highspy.HighsModelStatus.kTimeLimit:
            break


def on_highs(problem, lp_method, seconds):
    program, spent, ordered = problem.program, 0.0, set()
    unit, constant = min(1.0, program.unit / 1000), float(program.objective.constant[0])
    highspy.Highs.resetGlobalScheduler(True)  # which may have been set to several threads
    while True:
        began = process_time()
        model = Allocation(problem, ordered)
        method, highs = "mip" if model.has_integers else lp_method, model.to_highs(unit)
        run_highs(highs, method, seconds - spent)
        spent += process_time() - began

        info = highs.getInfo()
        is_proved = highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
        bound = constant + unit * info.mip_dual_bound if method == "mip" else None
        if not is_proved and info.primal_solution_status != highspy.kSolutionStatusFeasible:
            return Outcome(None, False, spent, method, bound)
        objective = constant + unit * info.objective_function_value
        solution = np.array(highs.getSolution().col_value)
        disordered = model.queues_needing_binaries(solution, objective) - ordered
        if not disordered:
            return Outcome(objective, is_proved, spent, method, bound)
        if not is_proved:
            return Outcome(None, False, spent, method, bound)
        ordered |= disordered


# Targeting


def cone_program(problem):
    """Program (1) with a variable for each person: its objective, rows and relaxed binaries.

    Means are written as sums over people, so that the coefficients are near 1.
    """
    program, view = problem.program, problem.program.view
    people, count = view.trial, view.trial.size
    p = cp.Variable(count)
    variance = cp.multiply(people.a1, cp.inv_pos(p)) + cp.multiply(people.a0, cp.inv_pos(1 - p))
    rows, values = [p >= people.lower, p <= people.upper], {view.individual: p}
    for block in program.variables:
        values[block] = cp.Variable(block.size, bounds=[block.lower, block.upper])
    for block in program.blocks:
        if block in values:
            continue
        term = block.term
        group = np.zeros(count, int) if term.codes is None else term.codes
        weights = np.broadcast_to(count * people.weight * term.values, count)
        by_group = sparse.csr_array((weights, (group, np.arange(count))), (block.size, count))
        sums = by_group @ (variance if term.of_variance else p)
        if is_widely_read(program, block) and not term.of_variance:
            rows.append((shared := cp.Variable(block.size)) == sums)
            sums = shared
        values[block] = sums / count

    def written(expression):
        terms = (matrix @ values[block] for block, matrix in expression.terms.items())
        return sum(terms, expression.constant)

    for row in program.rows:
        excess = written(row.excess) * (1 if view.individual in row.excess.terms else count)
        rows.append(excess == 0 if row.equality else excess <= 0)
    for rule in problem.constraints:
        if isinstance(rule, NativeRule):
            rows += rule.native(SimpleNamespace(p=p, table=view.table))
    total = variance if program.objective is None else count * written(program.objective)
    binaries = [values[block] for block in program.variables if block.integer]
    return cp.Minimize(cp.sum(total)), rows, cp.hstack(binaries) if binaries else None


def on_clarabel(problem, seconds):
    count, slowdown = problem.program.view.trial.size, wall_seconds(1)
    began = process_time()
    objective, rows, binaries = cone_program(problem)
    best, nodes = np.inf, [(-np.inf, ())]  # each a bound, and the binaries that are fixed
    while nodes and nodes[0][0] < best * (1 - GAP):
        fixed = nodes[0][1]
        relaxed = cp.Problem(objective, rows + [binaries[at] == value for at, value in fixed])
        if (left := began + seconds - process_time()) <= 0:
            break
        with suppress(cp.SolverError), warnings.catch_warnings(action="ignore"):
            relaxed.solve("CLARABEL", time_limit=left * slowdown)
        if relaxed.status not in (*cp.settings.INF_OR_UNB, cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
            break
        heapq.heappop(nodes)
        if relaxed.status in cp.settings.INF_OR_UNB:
            continue
        least = relaxed.value / count
        fraction = np.zeros(1) if binaries is None else abs(binaries.value - binaries.value.round())
        if fraction.max() < 10 * TOLERANCE:
            best = min(best, least)
            continue
        for value in 0, 1:
            heapq.heappush(nodes, (least, (*fixed, (int(fraction.argmax()), value))))
    bound = min(best, nodes[0][0]) if nodes else best
    found = best if best < np.inf else None
    return Outcome(found, bound >= best * (1 - GAP), process_time() - began, "Clarabel", bound)
