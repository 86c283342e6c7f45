"""The over-time allocation problem of section 5."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from .. import fields
from ..arrays import Floats, frozen
from ..constraint import Constraint, as_constraints
from ..errors import InputError, unknown
from ..program import Program
from .grid import Grid
from .group import Group
from .lattice import Lattice
from .priors import Prior
from .rates import Rates
from .signal import Signal
from .utilities import CustomUtility, Prevention, Utility
from .view import BUILT_IN_NAMES, OverTimeView, write_program

MOST_STEPS = 3_000
MOST_GROUPS = 200
MOST_STATES = 5_000_000


@dataclass(frozen=True, eq=False)
class Progress:
    """Where a cohort stands at the start of `step`, for planning the steps that remain.

    `waiting` counts the untreated people in each state of that step, and `treated` those who were
    treated in each state of the steps before it, both in the order of the lattice's `Grid`.
    """

    step: int
    waiting: Floats
    treated: Floats

    def __post_init__(self) -> None:
        fields.settle(self, step=fields.whole("step", self.step, least=1))
        for name in ("waiting", "treated"):
            counts = np.array(getattr(self, name), dtype=float)
            if not (np.isfinite(counts) & (counts >= 0)).all():
                raise InputError(f"{name} must hold numbers of people.")
            fields.settle(self, **{name: frozen(counts)})


@dataclass(frozen=True, kw_only=True)
class OverTimeAllocation:
    """Spend a budget over steps 1 to `horizon`, on people whose risk shows only through signals.

    At each step every active person gives a signal, the planner treats some, and each of the rest
    fails with their own risk. Describe the people by a `prior` and `signal`, by `rates`, or by
    `groups`. A variant is a copy with a change: `dataclasses.replace(problem, budget=0.1)`.
    """

    noun: ClassVar[str] = "an over-time instance"

    horizon: int
    budget: float  # in units of `cost`, so in people by default
    prior: Prior | None = None
    size: float | None = None  # people active at step 1; by default 1, making the budget a share
    prior_step: int = 0  # whether the prior describes step 0, as in the paper, or step 1
    signal: Signal = field(default_factory=Signal)
    utility: Utility | Callable[[int, Any], Any] = field(default_factory=Prevention)
    cost: float | Sequence[float] = 1.0
    discount: float = 1.0  # a treatment at step t counts discount^(t − 1) of its utility
    efficacy: float = 1.0  # the chance that a treatment works; nobody is treated twice
    rates: Rates | None = field(default=None, repr=False)
    groups: Sequence[Group] = ()
    objective: str = "total"  # or "max-min": the least benefit per person among the groups
    ranked: bool = True  # whether, within a step and group, higher counts must be treated first
    constraints: Sequence[Constraint | Callable[[OverTimeView], Any]] = ()
    progress: Progress | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        own = Group(
            "all",
            1 if self.size is None else self.size,
            self.prior,
            self.signal,
            self.cost,
            self.rates,
        )
        utility = self.utility
        fields.settle(
            self,
            horizon=fields.whole("horizon", self.horizon, least=1, most=MOST_STEPS),
            budget=fields.number("budget", self.budget, least=0),
            prior=own.prior,
            cost=own.cost,
            prior_step=fields.whole("prior_step", self.prior_step, most=1),
            utility=utility if isinstance(utility, Utility) else CustomUtility(utility),
            discount=fields.number("discount", self.discount, above=0, most=1),
            efficacy=fields.share("efficacy", self.efficacy),
            groups=fields.items("groups", self.groups),
            objective=fields.choice("objective", self.objective, ("total", "max-min")),
            ranked=fields.flag("ranked", self.ranked),
            constraints=as_constraints(self.constraints, BUILT_IN_NAMES),
        )
        self._check_groups()
        self._check_size()

    @cached_property
    def population(self) -> tuple[Group, ...]:
        """The groups with their defaults filled in, or the one group "all"."""
        return tuple(
            replace(
                group,
                prior=group.prior or (None if group.rates else self.prior),
                rates=group.rates or (None if group.prior else self.rates),
                signal=group.signal or self.signal,
                cost=self.cost if group.cost is None else group.cost,
            )
            for group in self.groups or [Group("all", self.size or 1)]
        )

    @cached_property
    def grid(self) -> Grid:
        """The numbering of the states."""
        return Grid(self.horizon, len(self.population), self.population[0].rates is not None)

    @cached_property
    def costs(self) -> Floats:
        """The cost of one treatment, as a table of steps by groups."""
        return frozen(np.array([np.full(self.horizon, g.cost) for g in self.population]).T)

    @cached_property
    def sizes(self) -> Floats:
        """The people in each group at step 1."""
        return frozen(np.array([group.size for group in self.population]))

    @cached_property
    def lattice(self) -> Lattice:
        """The states, gains and moves."""
        assert isinstance(self.utility, Utility)
        chains = [g.chain(self.utility, self.horizon, self.prior_step) for g in self.population]

        def interleaved(name: str) -> Floats:
            parts: list[Floats] = [getattr(chain, name) for chain in chains]
            if len(parts) == 1:
                return parts[0]
            return np.stack(parts, axis=-1).reshape(*parts[0].shape[:-1], -1)

        worth = self.efficacy * self.discount ** np.arange(self.horizon).repeat(len(chains))
        arrivals = (interleaved("arrivals").reshape(-1, len(chains)) * self.sizes).ravel()
        return Lattice(
            self.grid,
            interleaved("move"),
            interleaved("risk"),
            gain=interleaved("gain") * self.grid.spread(worth),
            cost=self.grid.spread(self.costs),
            arrivals=self.progress.waiting if self.progress else arrivals,
            first_step=self.progress.step if self.progress else 1,
            error=max(chain.error for chain in chains),
        )

    @cached_property
    def program(self) -> Program[OverTimeView]:
        """The budget and the constraints, as rows."""
        return write_program(self)

    @property
    def spent_before(self) -> float:
        """What the treatments in `progress` have taken from the budget."""
        if self.progress is None:
            return 0.0
        past = self.progress.treated
        return float(past @ self.lattice.cost[: len(past)])

    @property
    def covers_everyone(self) -> bool:
        """Whether the budget would treat the whole cohort at step 1."""
        return bool(self.budget >= self.sizes @ self.costs[0])

    @property
    def rules(self) -> tuple[Constraint, ...]:
        """`constraints`, each as a `Constraint`."""
        return tuple(rule for rule in self.constraints if isinstance(rule, Constraint))

    @property
    def constraint_names(self) -> tuple[str, ...]:
        """What `without` can drop."""
        return ("budget", *(rule.title for rule in self.rules))

    def without(self, *names: str) -> OverTimeAllocation:
        """A copy that is free of the named constraints."""
        for name in names:
            if name not in (*self.constraint_names, "ranked"):
                raise unknown("constraint", name, self.constraint_names)
        kept = [rule for rule in self.rules if rule.title not in names]
        return replace(
            self,
            constraints=kept,
            budget=fields.LARGEST if "budget" in names else self.budget,
            ranked=self.ranked and "ranked" not in names,
        )

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("lattice", "program", "grid")}

    def _check_groups(self) -> None:
        if not all(isinstance(group, Group) for group in self.groups):
            raise InputError("groups must hold Group objects.")
        if self.groups and self.size is not None:
            raise InputError("with groups, give each its own size and leave out the problem's.")
        if len(self.groups) > MOST_GROUPS:
            raise InputError(f"groups has over {MOST_GROUPS} items. Merge those that are alike.")
        if len({group.name for group in self.groups}) < len(self.groups):
            raise InputError("groups must each have a different name.")
        for group in self.population:
            whose = f"group {group.name!r}" if self.groups else "the problem"
            if (group.prior is None) == (group.rates is None):
                raise InputError(f"{whose} needs a prior, or else rates, but not both.")
            if (group.rates is None) != (self.population[0].rates is None):
                raise InputError("groups must all have priors or all have rates.")
            if group.rates and (self.utility != Prevention() or group.signal != Signal()):
                raise InputError(f"{whose} has rates, which take no signal and no other utility.")
            if isinstance(group.cost, tuple) and len(group.cost) != self.horizon:
                raise InputError(
                    f"cost must be one number, or one for each of {self.horizon} steps."
                )

    def _check_size(self) -> None:
        if self.grid.size > MOST_STATES:
            raise InputError(
                f"this horizon and these groups make {self.grid.size:,} states, over the limit of"
                f" {MOST_STATES:,}. Use longer steps or fewer groups."
            )
        if progress := self.progress:
            layer = self.grid.layer(fields.whole("step", progress.step, most=self.horizon))
            shapes = (layer.stop - layer.start,), (layer.start,)
            if (progress.waiting.shape, progress.treated.shape) != shapes:
                raise InputError(
                    f"progress must hold {shapes[0][0]} waiting and {layer.start} treated counts."
                )
