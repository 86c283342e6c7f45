"""A whole model, read back: as text, and as mathematics in a notebook."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, Self

import numpy as np

from .affine import Block
from .program import Program
from .row import Row
from .spelling import LATEX, TEXT, Text, shortened

Line = tuple[int, str]  # how far it is indented, and what it says


class Algebra(str):
    """A model as text. A notebook shows it as mathematics, from `latex`."""

    latex: str

    @classmethod
    def of(
        cls,
        program: Program[Any],
        in_words: Mapping[str, str],
        penalties: Mapping[str, float | None],
        only: Collection[str] = (),
    ) -> Self:
        """The objective, the constraints and the variables.

        Args:
            program: The problem's relations.
            in_words: What some constraints say, by name, in place of any relations. Under
                "objective" is what to minimise, in place of the program's own.
            penalties: Each soft constraint's, by name.
            only: The constraints to show, without the objective. By default all is shown.
        """

        def lines(style: Text) -> Iterator[Line]:
            if not only:
                yield from _objective(program, in_words.get("objective"), style)
            constraints = {name: words for name, words in in_words.items() if name != "objective"}
            yield from _constraints(program, constraints, penalties, only, style)
            yield from _variables(program, only, style)

        algebra = cls("\n".join("  " * depth + text for depth, text in lines(TEXT)))
        rows = (r"\quad " * depth + text for depth, text in lines(LATEX))
        algebra.latex = r"\begin{array}{l}" + " \\\\\n".join(rows) + r"\end{array}"
        return algebra

    def __repr__(self) -> str:
        return str(self)

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"


def _objective(program: Program[Any], in_words: str | None, style: Text) -> Iterator[Line]:
    goal = None if in_words else program.goal
    yield 0, style.words("maximise" if goal is not None and program.view.maximises else "minimise")
    yield 1, style.words(in_words or "") if goal is None else goal.lines(style)[0]
    yield 0, style.words("subject to")


def _constraints(
    program: Program[Any],
    in_words: Mapping[str, str],
    penalties: Mapping[str, float | None],
    only: Collection[str],
    style: Text,
) -> Iterator[Line]:
    by_owner: dict[str, list[Row]] = {}
    for row in program.statements:
        by_owner.setdefault(row.owner, []).append(row)
    natives = {native.title: "written in Pyomo or CVXPY" for native in program.natives}
    in_words = {**natives, **in_words}
    for owner in dict.fromkeys([*by_owner, *in_words]):
        if only and owner not in only:
            continue
        rows = by_owner.get(owner, [])
        penalty = penalties.get(owner)
        soft = f" (soft, at {TEXT.number(penalty)} a unit)" if penalty is not None else ""
        yield 1, style.words(f"{owner}{soft}:")
        if owner in in_words:
            yield 2, style.words(in_words[owner])
        else:
            yield from ((2, line) for line in _relations(rows, style))


def _relations(rows: list[Row], style: Text) -> Iterator[str]:
    """One constraint's lines. Of many relations, as from a loop, the middle ones are left out."""

    def spelt(number: int) -> str:
        row = rows[number]
        assert row.relation is not None
        part = row.name.removeprefix(row.owner).strip(". ")
        is_named = row.relation.name or part.startswith("in ") or " in " in part
        lead = style.words(f"{part}: ") if is_named else ""
        return "\n".join(lead + line for line in row.relation.lines(style, row.places))

    dots = f"{style.dots} {style.words(f'({len(rows):,} relations in all)')}"
    for text in shortened(len(rows), spelt, dots):
        yield from text.split("\n")


def _variables(program: Program[Any], only: Collection[str], style: Text) -> Iterator[Line]:
    shown = {block for row in program.rows if row.owner in only for block in row.excess.terms}
    blocks = [block for block in program.named_variables if not only or block in shown]
    if blocks:
        yield 0, style.words("variables")
    for text in shortened(len(blocks), lambda n: style.words(_declared(blocks[n])), style.dots):
        yield 1, text


def _declared(block: Block) -> str:
    count = " by ".join(f"{n:,}" for n in block.layout.shape) if block.layout else block.size
    if block.is_binary:
        return f"{block.name}: {count or 1} binary"
    limits = {"at least": block.lower, "at most": block.upper}
    words = [f"{side} {TEXT.number(at)}" for side, at in limits.items() if np.isfinite(at)]
    return ", ".join([f"{block.name}: {count or 1} {'whole' if block.integer else 'real'}", *words])
