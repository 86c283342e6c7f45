"""A population described by a fitted risk score, held wholly as data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ...base import fields
from ...base.arrays import Floats, Ints
from ...base.errors import InputError
from .chain import Chain
from .chain_population import ChainPopulation
from .population import Population
from .states import States, with_exits
from .utilities import Utility

SUMMARIES = ("now", "latest", "mean", "recent", "always")


@dataclass(frozen=True)
class Term:
    """One part of a score's log-odds: a piecewise-linear function of one summary of one column.

    Args:
        column: The panel's column.
        summary: What is taken of a person's values up to the step: the value "now", the "latest"
            that is not blank, their "mean", a mean that weights "recent" steps more, or whether
            the value has "always" been 1.
        knots: Rising values of the summary. Values outside them count as the nearest end.
        log_odds: What the term adds at each knot.
        trend: What it adds at each knot for each unit of the model's `trend_weight`. By default,
            nothing.
        label: If given, the value is 1 where the column holds this label and 0 elsewhere. The
            label "" stands for a blank.
        average: The value that takes the place of a blank.
        relative: Whether values are first shifted so that their mean, over the cohort and group
            at that step, is `average`. A hard assignment then raises nobody's risk.

    Raises:
        InputError: If the knots do not rise, or the lists differ in length.
    """

    column: str
    summary: str
    knots: Sequence[float]
    log_odds: Sequence[float]
    trend: Sequence[float] = ()
    label: str | None = None
    average: float = 0.0
    relative: bool = False

    def __post_init__(self) -> None:
        fields.text("column", self.column)
        fields.store(
            self,
            summary=fields.choice("summary", self.summary, SUMMARIES),
            knots=fields.numbers("knots", self.knots),
            log_odds=fields.numbers("log_odds", self.log_odds),
            trend=fields.numbers("trend", self.trend),
            average=fields.number("average", self.average),
            relative=fields.flag("relative", self.relative),
        )
        if not isinstance(self.label, str | None):
            raise InputError(f"label must be text, not {self.label!r}.")
        if len(self.knots) < 2 or (np.diff(self.knots) <= 0).any():
            raise InputError("knots must be two or more rising numbers.")
        if len(self.log_odds) != len(self.knots) or len(self.trend) not in (0, len(self.knots)):
            raise InputError("log_odds and trend must each have a number for each knot.")


@dataclass(frozen=True)
class ScoreModel(Population):
    """People who move between bands of a risk score. `fit` makes one from past records.

    The score is the log-odds of failing by the horizon if untreated. At step t it is
    `baseline[t − 1]`, plus each term's `log_odds`, plus `trend_weight[t − 1]` times each term's
    `trend`. Plans are made on the bands, and within a band people are treated by the score.

    Args:
        terms: The parts of the score, as `Term` objects or mappings of their fields.
        baseline: By step, the score of an average person.
        trend_weight: By step, the weight of the terms' trends.
        cuts: By step, the scores that part the bands, in rising order.
        band_shares: The share of entrants in each band.
        band_failure: By step and band, the chance of failing before the next step if untreated.
        band_moves: By step and band, the chances of each band at the next step, for those who
            stay. The last step has none.
        warning_rates: By step, the share of signals that were warnings, if there were any.
            It serves only to tell when a cohort is unlike the model's.
        band_exit: By step and band, the chance that someone who does not fail leaves out of danger
            before the next step. By default nobody does.

    Raises:
        InputError: If the tables disagree on the steps or the bands, or a chance is not one.
    """

    kind: ClassVar[str] = "score"
    treats_in_rank_order: ClassVar[bool] = True  # a group's places go to its highest scores

    terms: Sequence[Term] = field(repr=False)
    baseline: Sequence[float] = field(repr=False)
    trend_weight: Sequence[float] = field(repr=False)
    cuts: Sequence[Sequence[float]] = field(repr=False)
    band_shares: Sequence[float] = field(repr=False)
    band_failure: Sequence[Sequence[float]] = field(repr=False)
    band_moves: Sequence[Sequence[Sequence[float]]] = field(repr=False)
    warning_rates: Sequence[float] = field(default=(), repr=False)
    band_exit: Sequence[Sequence[float]] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        steps = len(fields.items("baseline", self.baseline))
        bands = len(fields.items("band_shares", self.band_shares))
        if not steps or not bands:
            raise InputError(
                "baseline needs a number for each step, and band_shares for each band."
            )
        shapes = {
            "baseline": (steps,),
            "trend_weight": (steps,),
            "cuts": (steps, bands - 1),
            "band_shares": (bands,),
            "band_failure": (steps, bands),
            "band_moves": (steps - 1, bands, bands),
            "band_exit": (steps if len(fields.items("band_exit", self.band_exit)) else 0, bands),
        }
        tables = {name: _table(name, getattr(self, name), shape) for name, shape in shapes.items()}
        terms = tuple(map(_as_term, fields.items("terms", self.terms)))
        rates = fields.numbers("warning_rates", self.warning_rates, least=0, most=1)
        fields.store(self, terms=terms, warning_rates=rates, **tables)
        if len(rates) not in (0, steps):
            raise InputError(f"warning_rates must have a number for each of {steps} steps.")
        if (np.diff(self.cuts, axis=1) < 0).any():
            raise InputError("cuts must be in rising order at each step.")
        for by_band in self.band_exit:
            fields.numbers("band_exit", by_band, least=0, most=1)
        _ = self.chain  # which checks the chances

    @property
    def steps(self) -> int:
        """How many steps it covers: one less than the longest horizon that it serves."""
        return len(self.baseline)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The panel's columns that the score reads."""
        return tuple(dict.fromkeys(term.column for term in self.terms))

    @property
    def bands(self) -> tuple[str, ...]:
        """The states' names, from the lowest scores to the highest."""
        return tuple(f"band {number}" for number in range(1, len(self.band_shares) + 1))

    @cached_property
    def chain(self) -> Chain:
        """The bands as a Markov chain, in which nobody exits."""
        # A failure at the horizon does not count, so nothing depends on the last step's moves.
        moves = [*map(np.array, self.band_moves), np.eye(len(self.bands))]
        return Chain(self.bands, self.band_shares, self.band_failure, moves)

    def band_of(self, scores: Floats, steps: Ints) -> Ints:
        """The band, from 0, of each of these `scores` at each of these `steps`."""
        cuts = np.array(self.cuts)[np.minimum(steps, self.steps) - 1]
        return np.asarray((scores[:, None] > cuts).sum(axis=1))

    def count_states(self, horizon: int, entry_steps: Sequence[int]) -> tuple[int, int]:
        if horizon > self.steps + 1:
            raise InputError(
                f"this score was fitted for a horizon of {self.steps + 1}, not {horizon}. Fit it"
                " again with --horizon."
            )
        return horizon * len(self.bands), (horizon - 1) * len(self.bands) ** 2

    def states(self, horizon: int, entry_steps: Sequence[int], utility: Utility) -> States:
        states = ChainPopulation(self.chain).states(horizon, entry_steps, utility)
        if not self.band_exit:
            return states
        exiting = np.ravel([*self.band_exit[: horizon - 1], np.zeros(len(self.bands))])
        return with_exits(states, exiting)


def _as_term(given: object) -> Term:
    if isinstance(given, Term):
        return given
    known = Term.__dataclass_fields__.keys()
    required = {"column", "summary", "knots", "log_odds"}
    if not isinstance(given, Mapping) or not required <= given.keys() <= known:
        raise InputError(
            "each of terms needs column, summary, knots and log_odds, and may have only trend,"
            " label, average and relative besides."
        )
    return Term(**given)


def _table(name: str, given: object, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """Nested tuples of finite numbers, in this shape."""
    rows = fields.items(name, given)
    if len(rows) != shape[0]:
        raise InputError(f"{name} has a list of {len(rows)} items, where {shape[0]} are needed.")
    if len(shape) == 1:
        return fields.numbers(name, rows)
    return tuple(_table(name, row, shape[1:]) for row in rows)
