"""The problem of learning whether a treatment works while allocating it over time."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self, cast

import numpy as np

from ...base import fields
from ...base.arrays import Floats
from ...base.errors import InputError, Refusal, require
from ..language.constraint import Constraint, Rule, as_constraints
from ..language.program import Program
from ..language.relation import Relation
from ..language.writing import Writer
from ..over_time.lattice import Lattice
from ..over_time.problem import OverTimeAllocation
from ..over_time.rows import BUILT_IN_NAMES
from ..over_time.setting import NO_BUDGET, OverTimeSetting
from ..over_time.utilities import Prevention
from ..over_time.view import OverTimeView
from ..problem import derived
from .decision import TrialDecision
from .program import TrialProgram
from .variance import ArmOutcomes
from .view import TrialView

BENEFIT = "utility"  # the name of the row that keeps `utility_share` of the best benefit
LEAST_GAMMA = 1e-4

_OWN_FIELDS = ("utility_share", "gamma")
_SHARED_FIELDS = [own.name for own in dataclasses.fields(OverTimeSetting)]


@dataclass(frozen=True, kw_only=True)
class OverTimeTrial(OverTimeSetting):
    """Whom to enrol in a trial, when, and at what chance of treatment, while help is given out.

    Each person is randomized once, when they are first chosen. A control is never treated. The
    design estimates the number of failures prevented as precisely as it can. With y people enrolled
    in a state at the chance p, it solves

        minimise    Σ y·(a₁·p + a₀·p² / (1 − p))
        subject to  Σ y·p·gain ≥ utility_share · the most that a plan with no trial gains,
                    Σ y·p·cost ≤ budget,    gamma ≤ p ≤ 1 − gamma,

    where a₀ and a₁ are the variances of failing by the horizon without and with treatment.

    Args:
        utility_share: The share to keep, 0.9 by default, of the benefit of the best plan with no
            trial. That plan keeps the hard constraints, except those on the controls.
        gamma: The least chance of either arm, from 0.0001 to 0.5. By default 0.01.
        efficacy: The chance that a treatment works, which the trial is sized to detect. It must be
            given, here or in every group or treatment.
        constraints: Any affine constraints on an allocation, or functions of a `TrialView`, which
            also has `controls` and `enrolled`. A soft one's penalty is in units of variance.
        ranked: Whether the plan with no trial treats by rank. The trial itself need not.
        horizon: As in `OverTimeAllocation`, like all the rest.
        budget: What may be spent on the treated. A control costs nothing.
        prior: The distribution of each person's risk.
        size: The people active at step 1. By default 1.
        prior_step: The step that the prior describes: 0, the default, or 1.
        signal: How a person's risk shows.
        utility: What treating a person is worth. The trial's outcome is always failure.
        cost: What one treatment takes from the budget.
        discount: How much less a treatment counts for each step that it waits.
        chain: In place of `prior` and `signal`, a Markov chain of states.
        rates: In their place, rates by count of warnings.
        population: In their place, any other `Population`.
        arrivals: In place of `size`, the people who enter at each step.
        treatments: At most one.
        groups: Parts of the population.
        scenarios: There can be none.
        objective: It can only be "total".
        timing: What `fit` chose for rosters with no trial. A trial always re-plans.
        columns: For rosters, the names of the panel's columns.

    Raises:
        InputError: A field is malformed. The message names it.
        Refusal: There are scenarios, several treatments or another objective.

    Example:
        >>> from forestall.models import BetaPrior
        >>> from forestall.solvers import solve
        >>> trial = OverTimeTrial(prior=BetaPrior(1, 1), horizon=6, budget=0.1, efficacy=0.5)
        >>> round(solve(trial).objective, 6)
        0.025296
    """

    noun: ClassVar[str] = "a trial over time"

    budget: float = field()  # which a trial cannot leave out
    utility_share: float = 0.9
    gamma: float = 0.01

    # The optimum of `allocation`, once `solve` has found it
    best_benefit: float | None = derived()
    # The rows, if `with_program` gave them
    given_program: Program[OverTimeView] | None = derived()  # noqa: RUF009
    # The same people and budget, with no trial and no constraints
    _unconstrained: OverTimeAllocation = derived()  # noqa: RUF009

    def __post_init__(self) -> None:
        given = {name: getattr(self, name) for name in _SHARED_FIELDS}
        given.update(efficacy=1.0 if self.efficacy is None else self.efficacy, constraints=())
        people = OverTimeAllocation(**given)
        if people.scenarios:
            raise Refusal("a trial over time cannot honour 'scenarios'. Design it for one of them.")
        people.require_that_the_treated_leave("a trial over time")
        if any(group.counts_outcomes for group in people.all_groups):
            raise Refusal("a trial over time cannot honour a 'reward': its outcome is failure.")
        if len(people.treatments) > 1:
            raise Refusal(
                "a trial over time cannot honour several 'treatments'. Keep the one to test."
            )
        if people.objective != "total":
            raise Refusal("a trial over time cannot honour an 'objective': it minimises variance.")
        if self.efficacy is None and not _has_own_efficacies(people):
            raise InputError("efficacy is missing. Give the one to detect, such as 0.3.")
        checked = {name: getattr(people, name) for name in _SHARED_FIELDS}
        checked["efficacy"] = None if self.efficacy is None else people.efficacy
        checked["constraints"] = as_constraints(self.constraints, (*BUILT_IN_NAMES, BENEFIT))
        fields.store(
            self,
            **checked,
            _unconstrained=people,
            utility_share=fields.share("utility_share", self.utility_share),
            gamma=fields.number("gamma", self.gamma, least=LEAST_GAMMA, most=0.5),
        )
        fields.number("utility_share", self.utility_share, above=0)

    @classmethod
    def of(cls, allocation: OverTimeAllocation, **changes: Any) -> Self:
        """A trial on an allocation's people, budget and constraints, such as one that `fit` made.

        Args:
            allocation: The problem with no trial.
            **changes: Any fields of the trial, such as `efficacy` and `utility_share`.
        """
        require(allocation, OverTimeAllocation, "OverTimeTrial.of")
        if allocation.progress is not None:
            raise Refusal("a trial over time cannot honour 'progress'. Its `roster` re-plans.")
        given = {name: getattr(allocation, name) for name in _SHARED_FIELDS}
        if allocation.efficacy == 1:  # the default, which says nothing of what to detect
            del given["efficacy"]
        return cls(**given | changes)

    # The problem with no trial

    @cached_property
    def allocation(self) -> OverTimeAllocation:
        """The same problem with no trial: under the hard constraints that are not on controls."""
        view = TrialView(self.decision)
        hard = [rule for rule in self.rules if rule.penalty is None]
        reads = [Writer(view).add(rule)[1].blocks_read for rule in hard]
        kept = [
            r for r, read in zip(hard, reads, strict=True) if view.decision.controls not in read
        ]
        return self._unconstrained.with_changes(constraints=kept)

    def with_best_benefit(self, benefit: float | None) -> Self:
        """A copy that knows this optimum of `allocation`."""
        return self.with_changes()._given(best_benefit=benefit)

    # What solvers read

    @property
    def lattice(self) -> Lattice:
        """The states, gains and moves."""
        return self._unconstrained.lattice

    @property
    def sizes(self) -> Floats:
        """Everyone who enters each group."""
        return self._unconstrained.sizes

    @cached_property
    def decision(self) -> TrialDecision:
        """The variables."""
        if self.given_program is not None:
            return cast(TrialDecision, self.given_program.view.decision)
        return self.decision_on(self._unconstrained)

    def decision_on(
        self, allocation: OverTimeAllocation, past_controls: Floats | None = None
    ) -> TrialDecision:
        """The trial's variables on a variant of `allocation`, such as one part of the way through.

        Args:
            allocation: The variant.
            past_controls: By state, the controls drawn before its first open step.
        """
        own = allocation.decision
        benefit = self.best_benefit or float(np.max(np.asarray(own.benefit.scale)))
        return TrialDecision(
            **{f.name: getattr(own, f.name) for f in dataclasses.fields(own)},
            chances=(self.gamma, 1 - self.gamma),
            typical_variance=_typical_variance(allocation, abs(benefit) * self.utility_share),
            past_controls=past_controls,
        )

    @cached_property
    def as_rows(self) -> TrialProgram:
        """The decision and its rows together."""
        rules = (*self._benefit_rules, *self.rules)
        return TrialProgram(self.decision, rules, given_program=self.given_program)

    @cached_property
    def program(self) -> Program[OverTimeView]:
        """The budget, the benefit to keep and the constraints, with minus the variance."""
        return self.as_rows.program

    # Constraints and variants

    @property
    def constraint_names(self) -> tuple[str, ...]:
        """The names of the budget, of the benefit to keep and of the constraints."""
        return (*["budget"] * self.has_budget, BENEFIT, *(rule.title for rule in self.rules))

    def without(self, *names: str) -> Self:
        """A copy that is free of the constraints with these `names`.

        Once `best_benefit` is known, the benefit to keep stays as it is.
        """
        self._require_constraints(names)
        free = self.with_changes(constraints=[r for r in self.rules if r.title not in names])
        if "budget" in names:
            people = self._unconstrained.without("budget")
            free = free.with_changes(budget=NO_BUDGET)._given(_unconstrained=people)
        return free._given(best_benefit=0.0 if BENEFIT in names else self.best_benefit)

    def with_changes(self, **changes: Any) -> Self:
        """`dataclasses.replace`, but the copy shares what the `changes` leave as it is."""
        changed = replace(self, **changes)
        of_the_people = changes.keys() - {*_OWN_FIELDS, "constraints"}
        checked = {name: getattr(changed._unconstrained, name) for name in of_the_people}
        return changed._given(
            _unconstrained=self._unconstrained.with_changes(**checked),
            best_benefit=self.best_benefit if changes.keys() <= set(_OWN_FIELDS) else None,
        )

    @property
    def uses_a_prior(self) -> bool:
        """Whether any group has a prior, so that `prior_step` matters."""
        return self._unconstrained.uses_a_prior

    @property
    def description(self) -> str:
        """The size and the kind of the problem in a few words, for titles."""
        return self._unconstrained.description

    def _as_written(self) -> tuple[Program[Any], dict[str, str]]:
        in_words = {
            "objective": "the variance of the estimated number of failures prevented",
            "gamma": f"{self.gamma:g} <= chance of treatment <= {1 - self.gamma:g}",
            **({} if self.has_budget else {"budget": "none"}),
        }
        if self.best_benefit is not None:
            return self.program, in_words
        least = f"total benefit >= {self.utility_share:g} * the most with no trial"
        return self.with_best_benefit(0.0).program, {**in_words, BENEFIT: least}

    @property
    def _benefit_rules(self) -> tuple[Constraint, ...]:
        if self.best_benefit is None:
            raise InputError("a trial needs the optimum with no trial, which `solve` finds.")
        least = self.utility_share * self.best_benefit

        def keep_the_benefit(view: TrialView) -> Relation:
            return view.by().benefit >= least

        return (Rule(keep_the_benefit, name=BENEFIT),)


def _has_own_efficacies(people: OverTimeAllocation) -> bool:
    in_groups = bool(people.groups) and all(g.efficacy is not None for g in people.groups)
    return in_groups or any(treatment.efficacy != 1 for treatment in people.treatments)


def _typical_variance(people: OverTimeAllocation, benefit: float) -> float:
    """About the variance of a design with this benefit: the failures that it prevents."""
    if all(group.utility == Prevention() for group in people.all_groups):
        return benefit
    lattice = people.lattice
    largest_gain = float(np.abs(lattice.gains).max())
    largest_effect = float(ArmOutcomes.of(lattice).effect.max())
    return benefit * largest_effect / largest_gain if largest_gain * largest_effect > 0 else 1.0
