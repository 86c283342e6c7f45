"""A finished trial, read from a table and checked."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ...base import fields
from ...base.arrays import Flags, Floats, Ints
from ...base.errors import InputError
from ...tables.records import holds_a_draw
from ...tables.table import Table
from ..assignment.draw import Draw, column_names, recorded_draws, strata_of
from ..assignment.entrants import Entrants
from ..assignment.ids import ID, id_column
from ..assignment.lottery import chances
from . import checks
from .options import AnalysisPlan, TrialLayout
from .outcomes import Wanted

LEAST_CHANCE = 1e-9  # a probability nearer than this to 0 or 1 is certainty
PREDICTION, TOOK_UP = "prediction", "took up the offer"  # columns that come from a ledger

_MOST_STRATUM_LABELS = 20  # of a column that AIPW adjusts for unasked
_CLUSTERS_PER_LABEL = 20  # with fewer, the strata's means would only add noise
_SURELY_REVERSED = 4.0  # standard errors by which an outcome falls as the predicted risk rises


@dataclass(frozen=True, eq=False, kw_only=True)
class Trial:
    """The people whose treatment was left to chance, and how many others there were.

    Attributes:
        people: Their rows.
        p: Each one's probability of treatment.
        treated: Who was assigned to treatment.
        outcome: Each one's outcome, or NaN where it is missing.
        outcome_column: Its name.
        plan: What is to be estimated.
        terms: For a trial over time, how many terms it ran for. Otherwise 0.
        draws: The lotteries that the variance allows for.
        draw_of_row: Each person's place among `draws`.
        recorded: The draws that the table records, whether or not `draws` overrules them.
        cluster_column: The column of clusters, if there is one.
        never: How many others had a probability of 0.
        always: How many others had a probability of 1.
        too_certain: How many others were left out by `min_probability`.
    """

    people: Table
    p: Floats
    treated: Flags
    outcome: Floats
    outcome_column: str
    plan: AnalysisPlan
    terms: int
    draws: tuple[Draw, ...]
    draw_of_row: Ints
    recorded: tuple[Draw, ...]
    cluster_column: str | None
    never: int
    always: int
    too_certain: int

    @classmethod
    def of(
        cls, table: Table, outcome: str, layout: TrialLayout, plan: AnalysisPlan, terms: int = 0
    ) -> Self:
        """The trial in a table that has all its columns, or an error if it cannot be analysed."""
        treated, draw = table.flags(layout.treated), layout.draw
        _check_roles(table, Wanted.by(outcome, layout, plan), layout.treated)
        _check_columns(table, (draw,) if draw else ())
        stratum = strata_of(table, draw.strata if draw else ())
        p = _probabilities(table, layout.probability, treated, stratum)
        if (impossible := np.where(treated, p == 0, p == 1)).any():
            row = int(impossible.argmax())
            raise table.fault(layout.treated, row, f"cannot be at a probability of {p[row]:g}")

        one_draw = np.zeros(len(table), np.intp)
        recorded, recorded_in = recorded_draws(table) if holds_a_draw(table) else ((), one_draw)
        cluster = _cluster_column(table, layout.cluster, (*recorded, draw) if draw else recorded)
        if ids := id_column(table, layout.id or recorded_id(table, recorded)):
            checks.check_ids(table, ids, cluster, treated)
        checks.check_rows(table, recorded, recorded_in, cluster, subset_allowed=draw is not None)
        draws, draw_of_row = recorded, recorded_in
        if draw or not recorded:
            # With no record the draw counts as independent, which takes no credit for balance.
            draws, draw_of_row = (draw or Draw(method="independent"),), one_draw
        _check_columns(table, draws)

        nearest = np.minimum(p, 1 - p)
        certain = nearest < LEAST_CHANCE
        rows = ~certain & (nearest >= plan.min_probability - LEAST_CHANCE)
        if not rows.any():
            raise InputError("nobody's probability is far enough from 0 and 1 to compare the arms.")
        people = table if rows.all() else table.take(rows)
        trial = cls(
            people=people,
            p=p[rows],
            treated=treated[rows],
            outcome=_outcomes(people, outcome),
            outcome_column=table.name_of(outcome),
            plan=plan,
            terms=terms,
            draws=draws,
            draw_of_row=draw_of_row[rows],
            recorded=recorded,
            cluster_column=cluster,
            never=int(np.sum(certain & (p < 0.5))),
            always=int(np.sum(certain & (p > 0.5))),
            too_certain=int(np.sum(~certain & ~rows)),
        )
        trial._check_outcomes()
        trial.check_arms(np.ones(len(trial.p), bool))
        trial.check_count()
        if stratum.any():
            trial.check_count(stratum[rows])
        checks.check_totals(table, recorded, recorded_in, treated)
        return trial

    @cached_property
    def is_yes_or_no(self) -> bool:
        """Whether every outcome is 0 or 1."""
        return bool(((self.outcome == 0) | (self.outcome == 1) | np.isnan(self.outcome)).all())

    @cached_property
    def prediction(self) -> Floats | None:
        """Each person's chance of failing untreated, if a ledger has it and the outcome is that."""
        if not (self.terms and self.is_yes_or_no):
            return None
        prediction = self.people.numbers(PREDICTION, gaps=True)
        return None if np.isnan(prediction).any() else prediction

    @cached_property
    def takers(self) -> Floats | None:
        """1 for each person who got the treatment and 0 for the rest, if that is to be reported.

        The plan's column may be blank for those with no outcome, and for all of the controls.
        """
        if (name := self.plan.take_up) is None:
            recorded = self.people.numbers(TOOK_UP) if TOOK_UP in self.people else None
            return None if recorded is None or np.array_equal(recorded, self.treated) else recorded
        values = self.people.numbers(name, gaps=True)
        blank = np.isnan(values)
        excused = np.isnan(self.outcome) | (~self.treated & blank[~self.treated].all())
        if (wrong := np.where(blank, ~excused, (values != 0) & (values != 1))).any():
            reason = "is not 1 or 0, yes or no, true or false"
            raise self.people.fault(name, int(wrong.argmax()), reason)
        return np.nan_to_num(values)

    @cached_property
    def covariates(self) -> tuple[str, ...]:
        """For AIPW, those named and those that the draw used: no other is known to predate it."""
        if self.plan.estimator != "aipw":
            return ()
        people, most_labels = self.people, _MOST_STRATUM_LABELS
        if self.clustered:
            most_labels = min(most_labels, len(self.units.sizes) // _CLUSTERS_PER_LABEL)
        chosen = list(column_names("covariates", self.plan.covariates))
        for draw in (*self.recorded, *self.draws):
            chosen += [name for name in (draw.risk, draw.order) if name and name in people]
            strata = (name for name in draw.strata if name in people)
            chosen += [name for name in strata if len(people.groups(name)[1]) <= most_labels]
        results = {self.outcome_column, self.plan.take_up and people.name_of(self.plan.take_up)}
        return tuple(n for n in dict.fromkeys(map(people.name_of, chosen)) if n not in results)

    @property
    def clustered(self) -> bool:
        """Whether people come in clusters."""
        return self.cluster_column is not None

    @cached_property
    def units(self) -> Entrants:
        """The clusters or, if there are none, the people."""
        return Entrants.of(self.people, self.p, self.cluster_column)

    @property
    def cluster(self) -> Ints | None:
        """Each person's cluster, numbered from 0, or None if there are no clusters."""
        return self.units.of_person if self.clustered else None

    @cached_property
    def drawn_whole(self) -> bool:
        """Whether each cluster was one entrant of one draw."""
        shared = (self.treated, self.p, self.draw_of_row)
        if any(self.units.first_split(values) is not None for values in shared):
            return False
        return all(draw.cluster in (None, self.cluster_column) for draw in self.draws)

    def check_arms(self, inside: Flags, among: str = "") -> None:
        """Refuse a comparison of those `inside` in which an arm's variance cannot be estimated."""
        seen, unit = inside & ~np.isnan(self.outcome), self.units.of_person
        treated, untreated = (
            np.count_nonzero(np.bincount(unit, arm) if self.clustered else arm)
            for arm in (seen & self.treated, seen & ~self.treated)
        )
        if min(treated, untreated) < 2:
            raise InputError(
                "an estimate needs two treated and two untreated "
                f"{'clusters' if self.clustered else 'people'} with an outcome and a probability "
                f"between 0 and 1, but{among} there are {treated:,} and {untreated:,}."
            )

    def check_count(self, part: Ints | None = None) -> None:
        """Refuse a number treated far from Σp, in all or in a `part` that predates the draw.

        By Bernstein's inequality, a part of a true lottery fails this less than once in 10⁸.
        """
        size = self.units.sizes[self.units.of_person]
        treated, expected, variance = (
            each.sum(keepdims=True) if part is None else np.bincount(part, each)
            for each in (self.treated, self.p, size * self.p * (1 - self.p))
        )
        off = abs(treated - expected)
        if not (far := off**2 > 40 * (variance + size.max() * off / 3)).any():
            return
        where, advice = "", "" if self.clustered else f" {checks.CLUSTER_ADVICE}"
        if part is not None:
            where = " in one stratum or subgroup"
            advice = " If chances differed by stratum, give --probability equal with --strata."
        raise InputError(
            f"{treated[far][0]:,.0f} people{where} are"
            f" treated, but their probabilities add up to {expected[far][0]:,.1f}, which is too far"
            " off for chance. The arm must say who was assigned, not who took part, and nobody may"
            f" be left out because of what happened later.{advice}"
        )

    def _check_outcomes(self) -> None:
        """Refuse gaps, and an outcome such as "graduated" where failures were predicted."""
        name, gaps = self.outcome_column, np.isnan(self.outcome)
        if self.plan.missing == "refuse" and gaps.any():
            row = int(gaps.argmax())
            who = f"id {self.people.texts(ID)[row]}" if self.terms else self.people.where(row)
            raise InputError(
                f"{name!r} is missing for {gaps.sum():,} of {len(gaps):,} people, such as {who}."
                " Both arms must be followed to the end. Fill it in, or set missing to at-random to"
                " let similar people stand in for them."
            )
        if self.prediction is None or gaps.all() or np.ptp(self.prediction[~gaps]) <= 1e-9:
            return
        correlation = np.corrcoef(self.prediction[~gaps], self.outcome[~gaps])[0, 1]
        if correlation * math.sqrt(np.sum(~gaps)) < -_SURELY_REVERSED:
            raise InputError(
                f"{name!r} is 1 less often where the predicted risk was higher, so it seems to mark"
                " success. Give a column that is 1 for those who failed."
            )


def recorded_id(table: Table, draws: tuple[Draw, ...]) -> str | None:
    """The column of ids that the draws used, if the table still has it."""
    return next((draw.id for draw in draws if draw.id in table), None)


def _cluster_column(table: Table, named: str | None, draws: tuple[Draw, ...]) -> str | None:
    drawn = list(dict.fromkeys(draw.cluster for draw in draws if draw.cluster))
    for name in drawn:
        if name not in table:
            raise InputError(f"the lottery drew by {name!r}, but that column is gone. Put it back.")
    if not (named or drawn):
        return None
    cluster = table.name_of(named or drawn[0])
    checks.check_clusters(table, cluster, draws)
    return cluster


def _check_roles(table: Table, wanted: Wanted, treated: str) -> None:
    """Refuse a column that is absent, or that is named for two things."""
    outcome, *take_up = map(table.name_of, wanted.numbers)
    if outcome == table.name_of(treated):
        raise InputError(f"{outcome!r} cannot be both the outcome and the treatment.")
    for name in wanted.traits:
        try:
            found = table.name_of(name)
        except InputError as error:
            advice = " If the draw left that column out, put it in the table of outcomes."
            raise InputError(f"{error}{advice * holds_a_draw(table)}") from None
        if found in (outcome, table.name_of(treated), *take_up):
            raise InputError(
                f"{found!r} is the outcome or treatment, and so no covariate, cluster or subgroup."
            )


def _check_columns(table: Table, draws: tuple[Draw, ...]) -> None:
    for draw in draws:
        for name in filter(None, (*draw.strata, draw.order)):
            if name not in table:
                raise InputError(
                    f"the lottery was {draw}, but the table has no column {name!r}. Put it back, "
                    "or set the lottery to independent for a wider interval."
                )


def _outcomes(people: Table, name: str) -> Floats:
    values = people.numbers(name, gaps=True)
    if (huge := np.abs(values) > fields.LARGEST).any():
        raise people.fault(name, int(huge.argmax()), "is too large to work with")
    present = values[~np.isnan(values)]
    if len(present) and not np.ptp(present):
        raise InputError(
            f"{name!r} is {present[0]:g} for everyone in the trial, so its uncertainty cannot be "
            "estimated. Check that the outcomes have been filled in."
        )
    return values


def _probabilities(table: Table, probability: str | float, treated: Flags, stratum: Ints) -> Floats:
    if not isinstance(probability, str):
        p = np.full(len(table), fields.share("probability", probability))
    elif probability == "equal" and probability not in table:
        p = np.bincount(stratum, treated)[stratum] / np.bincount(stratum)[stratum]
    else:
        try:
            table.name_of(probability)
        except InputError as error:
            raise InputError(
                f"{error} If everyone had the same chance, give the probability as 'equal'."
            ) from None
        p = chances(table, probability)
    if len(table):
        checks.check_probabilities(table, p, probability, stratum)
    return p
