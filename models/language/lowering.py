"""Turning relations that hold functions or logic into linear rows.

Every function but a curve comes down to cases. `max(a, b) <= c` is the two rows `a <= c` and
`b <= c`. `min(a, b) <= c`, which is what `either` says, is a choice between those rows, made by
binaries. Where a row holds several functions, a variable stands in for each, and is defined by the
same cases, in just the direction that the row needs. A curve is left to its tangents.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ...base.arrays import Flags, Ints
from ...base.errors import Refusal
from .affine import Affine, Block, side_by_side
from .envelope import Envelope
from .functions import Curve, Extreme, Function, Power, Product, resolved
from .ranges import Ranges
from .row import MARGIN, Choice, Derived, Row, StandIn, Switch, blaming
from .spelling import spell
from .view import View, unique

_ROUNDING = 1e-11  # of a row's constant: a big-M this small is 0
_MOST_REPEATED_TERMS = 64  # a row with more beside its function is not copied for each case


@dataclass
class _Definition:
    """A stand-in for some entries of a function, and those that rows bound from above and below."""

    block: StandIn
    defined: dict[int, Flags]


@dataclass
class Lowered:
    """The linear form of some relations. The fields are those of `Program`."""

    rows: list[Row] = field(default_factory=list)
    variables: list[Derived] = field(default_factory=list)
    switches: list[Switch] = field(default_factory=list)
    envelopes: list[Envelope] = field(default_factory=list)
    objective: Affine | None = None


def lower(
    view: View, statements: Iterable[Row], objective: Affine | None, variables: Iterable[Block]
) -> Lowered:
    """Linear rows for these relations and this objective, which hold these `variables`."""
    statements = list(statements)
    written = [*(row.excess for row in statements), *filter(None, [objective])]
    if not any(isinstance(block, Function) for own in written for block in own.terms):
        return Lowered(statements, objective=objective)
    lowering = _Lowering(view, statements, variables)
    for statement in statements:
        with blaming(statement.owner):
            lowering.add(statement)
    if objective is not None:
        sign = -1 if view.maximises else 1
        goal = Row("objective", "objective", objective * sign)
        with blaming(goal.owner):
            objective = lowering.with_stand_ins(goal) * sign
    return replace(lowering.finished(), objective=objective)


class _Lowering:
    """Gathers rows, each with what switches it off. Big-Ms come last, once every cap is known."""

    def __init__(self, view: View, statements: list[Row], variables: Iterable[Block]) -> None:
        self._view = view
        self._row_names = {row.name for row in statements}
        self._variable_names = {block.name for block in variables}
        self._rows: list[tuple[Row, Affine | None]] = []
        self._variables: list[Derived] = []
        self._definitions: dict[tuple[Function, bytes], _Definition] = {}
        self._curves: list[tuple[str, Power, StandIn, StandIn]] = []  # as `Envelope.of` takes

    def add(self, statement: Row) -> None:
        """Add the rows of one relation. It keeps its name and its entries if it is not split."""
        is_one_row = statement.equality or statement.name == "budget"  # which solvers look up
        if is_one_row or not any(self._cases(statement)):
            place = len(self._rows)
            whole = replace(statement, excess=self.with_stand_ins(statement))
            self._rows.insert(place, (whole, None))
        else:
            places = np.arange(len(statement.excess))
            self._require(
                replace(statement, relation=None, places=places, statement=statement.name)
            )

    # Cases

    def _require(self, row: Row, off: Affine | None = None) -> None:
        """Make `row.excess <= 0` hold wherever `off` is 0."""
        linear = row.excess.holds_variables() | (row.excess.constant > 0)
        for function, chosen in self._cases(row):
            self._split(function, row.taken(chosen), off and off[chosen])
            linear &= ~chosen
        if linear.any():
            row = row.taken(linear)
            self._append(replace(row, excess=self.with_stand_ins(row)), off and off[linear])

    def _cases(self, row: Row) -> Iterator[tuple[Function, Flags]]:
        """Each function that some entries hold alone and with one sign, and those entries."""
        functions = _functions(row.excess)
        counts = sum(np.diff(matrix.indptr) for matrix in functions.values())
        all_terms = sum(np.diff(matrix.indptr) for matrix in row.excess.terms.values())
        is_simple = (counts == 1) & (all_terms <= _MOST_REPEATED_TERMS)
        for function, matrix in functions.items():
            weights = matrix @ np.ones(function.size)
            for way in (1, -1):
                chosen = is_simple & (way * weights > 0)
                used = matrix.indices[matrix.indptr[:-1][chosen]]
                if isinstance(function, Curve) or not 0 < len(used) == len(np.unique(used)):
                    continue
                # Made soft, each of several rows would be charged for, and not just the worst.
                is_every_case = isinstance(function, Extreme) and way == function.sign
                if row.penalty is None or not is_every_case:
                    yield function, chosen

    def _split(self, function: Function, row: Row, off: Affine | None) -> None:
        """Replace a function by each of its cases. Each entry holds one entry of it."""
        matrix = _functions(row.excess)[function]
        entries, weights = matrix.indices, matrix.data
        others = {block: own for block, own in row.excess.terms.items() if block is not function}
        rest = replace(row.excess, terms=others)
        if isinstance(function, Product):
            binary, outer = resolved(function.binary)[entries], 0 if off is None else off
            when_on = rest + function.inner[entries] * weights
            self._require(replace(row, excess=when_on), 1 - binary + outer)
            if rest.terms or rest.constant.any():
                self._require(replace(row, excess=rest), binary + outer)
            return
        assert isinstance(function, Extreme)
        count = function.count
        each = np.arange(len(entries)).repeat(count)
        options = function.inner[(count * entries[:, None] + np.arange(count)).ravel()]
        cases = replace(row.taken(each), excess=options * weights[each] + rest[each])
        labels = row.excess.labels
        if labels:
            numbered = (f"{label},{n}" for label in labels for n in range(1, count + 1))
            cases = replace(cases, excess=cases.excess.labelled(numbered))
        if count == 1 or weights[0] * function.sign > 0:
            self._require(cases, off and off[each])
        else:
            self._require(cases, 1 - self._choose(function, cases, off))

    def _choose(self, function: Extreme, cases: Row, off: Affine | None) -> Affine:
        """A binary for each case, of which one must be 1 in each entry that is not off."""
        count, entries = function.count, len(cases.excess) // function.count
        is_pair = count == 2 and off is None
        name, size = self._name(cases, function), entries if is_pair else entries * count
        block = Choice(name, size, 0, 1, True, options=cases.excess, count=count, off=off)
        self._variables.append(block)
        binaries = Affine.of(block)
        if is_pair:
            return side_by_side([1 - binaries, binaries])
        adding = csr_array((np.ones(size), np.arange(size), np.arange(0, size + 1, count)))
        none_chosen = 1 - binaries.transform(adding) - (0 if off is None else off)
        self._append(replace(_definition(cases, none_chosen), equality=off is None), None)
        return binaries

    # Stand-ins

    def with_stand_ins(self, row: Row) -> Affine:
        """A row's excess with a variable in place of each function."""
        terms = {b: m for b, m in row.excess.terms.items() if not isinstance(b, Function)}
        for function, matrix in _functions(row.excess).items():
            entries = np.unique(matrix.indices).astype(np.intp)
            key = function, entries.tobytes()
            if key not in self._definitions:
                meaning = Affine.of(function)[entries]
                block = StandIn(self._name(row, function), len(entries), meaning=meaning)
                self._variables.append(block)
                undefined = {way: np.zeros(len(entries), bool) for way in (1, -1)}
                self._definitions[key] = _Definition(block, undefined)
            definition = self._definitions[key]
            terms[definition.block] = matrix[:, entries]
            for way, defined in definition.defined.items():
                pressed = matrix.indices[row.equality | (way * matrix.data > 0)]
                if (needed := np.isin(entries, pressed) & ~defined).any():
                    defined |= needed
                    self._define(row, function, entries, definition.block, way, needed)
        return replace(row.excess, terms=terms)

    def _define(
        self, row: Row, function: Function, entries: Ints, block: StandIn, way: int, needed: Flags
    ) -> None:
        """Keep a stand-in at or above its function (`way` 1), or at or below it (`way` −1)."""
        if not isinstance(function, Curve):
            self._require(_definition(row, (block.meaning - Affine.of(block))[needed] * way))
            return
        power, inner = function.power, function.inner[entries]
        if power.is_convex != (way > 0):
            raise _wrong_way(spell(block.meaning, 0), power.is_convex)
        name, lower = self._name(row, function), -np.inf if power.is_even else 0.0
        argument = StandIn(name, len(entries), lower, meaning=inner)
        self._variables.append(argument)
        self._curves.append((row.owner, power, argument, block))
        above = inner - Affine.of(argument)
        if power.is_even and (Ranges(self._view).least(inner) < 0).any():
            self.add(replace(_definition(row, above), name=self._row_name(row), equality=True))
        else:  # the curve is monotone, so an inequality will do, and keeps the argument convex
            self._require(_definition(row, above if power.exponent > 1 else -above))

    # Big-Ms

    def finished(self) -> Lowered:
        """Everything so far, with a big-M in each row that can be switched off."""
        if not self._curves and all(off is None for _, off in self._rows):
            return Lowered([row for row, _ in self._rows], self._variables)
        arguments = {argument for _, _, argument, _ in self._curves}  # whose rows limit nothing
        always = [row for row, off in self._rows if off is None and row.penalty is None]
        always = [row for row in always if arguments.isdisjoint(row.excess.terms)]
        ranges, lowered = Ranges(self._view, always), Lowered(variables=self._variables)
        for row, off in self._rows:
            if off is not None:
                with blaming(row.owner):
                    most = ranges.finite_most(row.excess, "a big-M")
                big_m = np.where(most > _ROUNDING * np.abs(row.excess.constant), most, 0.0)
                lowered.switches.append(Switch(row.name, row.excess, off, big_m))
                row = replace(row, excess=row.excess - off * (big_m * (1 + MARGIN)))
            lowered.rows.append(row)
        for owner, power, argument, height in self._curves:
            with blaming(owner):
                lowered.envelopes.append(Envelope.of(owner, power, argument, height, ranges))
        return lowered

    def _append(self, row: Row, off: Affine | None) -> None:
        excess = replace(row.excess, terms=_held(row.excess))
        if excess.labels and len(set(excess.labels)) < len(excess):
            excess = replace(excess, labels=None)
        self._rows.append((replace(row, name=self._row_name(row), excess=excess), off))

    def _row_name(self, row: Row) -> str:
        stem = f"{row.statement}.case" if row.statement else f"{row.owner}.function"
        name = unique(stem, self._row_names)
        self._row_names.add(name)
        return name

    def _name(self, row: Row, function: Function) -> str:
        name = unique(f"{row.owner}.{function.name}", self._variable_names)
        self._variable_names.add(name)
        return name


def _held(expression: Affine, kind: type[Block] = Block) -> dict[Any, csr_array]:
    """The blocks of a kind that an expression really holds, with no coefficient that is 0."""
    held = {}
    for block, matrix in expression.terms.items():
        if isinstance(block, kind) and matrix.data.any():
            has_zeros = not matrix.data.all()
            held[block] = csr_array(matrix.multiply(abs(matrix) > 0)) if has_zeros else matrix
    return held


def _functions(expression: Affine) -> dict[Function, csr_array]:
    return _held(expression, Function)


def _definition(row: Row, excess: Affine) -> Row:
    return Row("", row.owner, excess, defining=True)


def _wrong_way(text: str, is_convex: bool) -> Refusal:
    shape = "convex" if is_convex else "concave"
    uses = "capped or minimised" if is_convex else "given a floor or maximised"
    return Refusal(
        f"{text} is {shape}, so it can only be {uses}. Apply the inverse function to the other"
        " side, as in x <= np.exp(3) for np.log(x) <= 3, or use a native constraint."
    )
