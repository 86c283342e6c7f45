"""The result of an over-time allocation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...base import fields
from ...base.arrays import Flags, Floats, FrozenMapping, Ints, frozen
from ...base.errors import InputError, Refusal
from ...base.report import Columns, records
from ..language.affine import Block
from ..result import Result
from .problem import OverTimeAllocation
from .queues import ORDER_TOLERANCE
from .shared_rule import SharedRule
from .view import OverTimeView

_AMOUNTS = ("spend", "treated", "benefit")
_OF_PEOPLE = ("present", "left", "failures")
_MOST_ROWS_SHOWN = 24  # past this, a printed plan leaves out those with no spending
_MOST_GROUPS_SHOWN = 20
_ORDER = "higher ranks must be treated first (ranked)"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Plan(Result):
    """Who is treated in each state of an over-time allocation. It has every field of `Result`.

    Attributes:
        problem: The problem that was solved.
        policy: In each state of `problem.lattice`, the fraction treated of those who are there.
            With several treatments, a row for each. None if there is no plan.
        present: The people who reach each state under that policy.
        schedule: With scenarios, the money set aside, as a table of steps by groups by treatments.
        shared_rule: With several scenarios, the one rule that gives `policy` in each of them.
        all_prices: The price of every row of `problem.program`, definitions included.
        fees: What set-up costs and the like take from the budget.
    """

    maximises = True

    problem: OverTimeAllocation
    policy: Floats | None = None
    present: Floats | None = None
    schedule: Floats | None = None
    shared_rule: SharedRule | None = None
    all_prices: Mapping[str, Floats] = field(default_factory=FrozenMapping)
    fees: float = 0.0

    @cached_property
    def treated(self) -> Floats:
        """People treated in each state, in the shape of `policy`."""
        policy, present = self._decision
        return frozen(policy * present)

    @cached_property
    def rule(self) -> Floats:
        """`policy`, with the states that it expects nobody to reach filled in.

        Such a state is treated if a lower rank in its queue is, so that the plan can be followed
        where people turn out differently.
        """
        policy, present = self._decision
        rule, queues = np.array(policy, ndmin=2), self.problem.lattice.queues
        served = np.flatnonzero(self._fraction_treated * present)
        served = served[np.argsort(queues.place[served], kind="stable")]
        lowest = np.full(queues.queue.max() + 1, -1)
        lowest[queues.queue[served]] = served
        behind = lowest[queues.queue]
        empty = np.flatnonzero(
            (present == 0) & (behind >= 0) & (queues.place < queues.place[behind])
        )
        rule[:, empty] = rule[:, behind[empty]] / self._fraction_treated[behind[empty]]
        return frozen(self.problem.lattice.as_policy(rule))

    @cached_property
    def index(self) -> Floats:
        """Each state's index, in the shape of `policy`: how much treating beats waiting.

        It is what one more treatment there would add to the objective, less the shadow price of all
        that it uses, if the best is done afterwards. An optimal plan treats where it is above 0,
        and splits only where it is 0. Within a step, it ranks people for a cohort of any size.

        Raises:
            Refusal: Prices alone do not explain the plan, as with integers or a native rule.
        """
        program, prices = self.problem.program, self.all_prices
        if self.policy is None or not prices:
            raise InputError("this plan has no prices to give an index. Take one from solve.")
        if self.integers_fixed or program.natives:
            raise Refusal(
                "an index cannot honour integers, a rank order that binds or a native rule, since"
                " prices do not say whom those let be treated. Solve without them."
            )
        assert program.objective is not None
        charges: dict[Block, Any] = {}
        priced = [(row.excess, prices[row.name]) for row in program.rows if row.name in prices]
        for expression, price in (*priced, (program.objective, -np.ones(1))):
            for block in expression.terms.keys() - set(program.variables):
                charges[block] = charges.get(block, 0.0) + expression.terms[block].T @ price
        lattice, rewards = self.problem.lattice, self.problem.decision.rewards(charges)[1]
        return frozen(lattice.as_policy(lattice.advantages(rewards)[1]))

    @cached_property
    def spend(self) -> Floats:
        """Money spent on treatments at each step. With scenarios, the schedule that they share."""
        if self.schedule is not None and self.policy is not None:
            return frozen(np.asarray(self.schedule.sum(axis=(1, 2))))
        return frozen(np.asarray(self.by_step_and_group("spend").sum(axis=1)))

    @property
    def outlay(self) -> float:
        """All that is taken from the budget: treatments, fees and any earlier steps."""
        return float(self.spend.sum()) + self.fees + self.problem.spent_before

    @property
    def budget_price(self) -> float:
        """The budget's shadow price, summed over scenarios if each pays fees of its own."""
        return float(np.sum(self.prices.get("budget", 0.0)))

    @property
    def baseline(self) -> float | None:
        """Rewards less failures if nobody is treated, to which the plan's benefit is added.

        With scenarios it is their weighted mean. It is None where nobody earns a reward or stays
        after a treatment.
        """
        lattice = self.problem.lattice
        if lattice.baseline is None:
            return None
        weights = self.problem.decision.weights[lattice.scenario]
        return float(lattice.arrivals * weights @ lattice.baseline)

    def by_step_and_group(self, amount: str) -> Floats:
        """One amount as a table of steps by groups. With scenarios, their weighted mean.

        Args:
            amount: "spend", "treated", "benefit", "present", "left" or "failures".
        """
        amount = fields.choice("amount", amount, (*_AMOUNTS, *_OF_PEOPLE))
        table = self._amount(amount, "step", "group").reshape(self.problem.costs.shape)
        return np.asarray(table * self.problem.decision.open[:, None])

    def totals(self, *by: str) -> Columns:
        """Money, people and benefit as columns, with a row for each value of `by`.

        Args:
            by: Any of "step", "group", "treatment", "scenario", a label of the states or a label
                of the groups. With none, there is one row for the whole plan.
        """
        return self._table(by, _AMOUNTS if "treatment" in by else (*_AMOUNTS, "failures"))

    @property
    def thresholds(self) -> Ints | dict[str, Ints] | None:
        """q(t), the least count treated at each step; by name if there are groups.

        Where nobody is treated it is one above the highest count present. It is None unless the
        plan treats by rank, and each group is one cohort with one prior.
        """
        if self._cuts is None:
            return None
        by_name = {group.name: self._cuts[0][:, g] for g, group in enumerate(self.problem.groups)}
        return by_name or self._cuts[0][:, 0]

    @property
    def split_step(self) -> int | None:
        """t̂, if exactly one state is treated in part."""
        return None if self._split is None else int(self.problem.lattice.step[self._split])

    @property
    def rho(self) -> float | None:
        """ρ, the fraction of that state that is left untreated."""
        return None if self._split is None else float(1 - self._fraction_treated[self._split])

    def states(self) -> Columns:
        """Each state in which anyone is treated, with a row for each treatment given there."""
        return self._by_state(np.atleast_2d(self.treated) > 0)

    def indices(self) -> Columns:
        """The `index` of each treatment in every state that anyone can reach, as columns."""
        lattice, index = self.problem.lattice, np.atleast_2d(self.index)
        shown = np.broadcast_to(lattice.mass > 0, index.shape)
        return {**self._by_state(shown), "index": index.T[shown.T]}

    def _by_state(self, shown: Flags) -> dict[str, Any]:
        """A row for each of these treatments and states."""
        problem, (policy, present) = self.problem, self._decision
        lattice, decision = problem.lattice, problem.decision
        state, treatment = np.nonzero(shown.T)
        names: dict[str, Any] = {
            "scenario": problem.scenarios and (decision.scenarios, lattice.scenario[state]),
            "group": problem.groups and (decision.groups, lattice.group[state]),
            "treatment": problem.treatments and (decision.treatments, treatment),
        }
        return {
            "step": lattice.step[state],
            **{name: [pair[0][at] for at in pair[1]] for name, pair in names.items() if pair},
            **{name: label[state] for name, label in lattice.labels.items()},
            "present": present[state],
            "treated": np.atleast_2d(self.treated)[treatment, state],
            "fraction": np.atleast_2d(policy)[treatment, state],
            "risk": lattice.risk[state],
            "gain": lattice.gains[treatment, state],
        }

    @property
    def title(self) -> str:
        return f"Over-time allocation: {self.problem.summary}"

    def facts(self) -> Mapping[str, object]:
        if self.policy is None:
            return super().facts()
        split = (
            self.split_step and f"step {self.split_step}, with ρ = {self.rho:.7g} left untreated"
        )
        return {
            **super().facts(),
            "value if nobody is treated": self.baseline,
            "spent": self.outlay,
            "fees in it": self.fees or None,
            "order": _ORDER if self.problem.imposes_order else None,
            "note": "the budget covers everyone" if self.problem.covers_everyone else None,
            "split state": split,
        }

    def tables(self) -> Mapping[str, Columns]:
        if self.policy is None:
            return super().tables()
        if self.problem.scenarios:
            return {**self._scenario_tables(), **super().tables()}
        if len(self.problem.groups) > _MOST_GROUPS_SHOWN:
            return {"By step, over all groups": self._table(["step"], _AMOUNTS), **super().tables()}
        columns, caption = self.columns(), "By step"
        if len(columns["step"]) > _MOST_ROWS_SHOWN:
            busy = np.flatnonzero(np.add(columns["treated"], columns["spend"])).tolist()
            columns = {name: [column[at] for at in busy] for name, column in columns.items()}
            caption = "Steps at which anyone is treated"
        return {caption: columns, **super().tables()}

    def columns(self) -> Columns:
        if self.policy is None:
            return {}
        problem = self.problem
        axes = {"scenario": problem.scenarios, "group": problem.groups}
        by = ["step", *filter(axes.get, axes), *["treatment"] * bool(problem.treatments)]
        columns = self._table(by, _AMOUNTS)
        is_open = np.asarray(columns["step"]) >= problem.lattice.first_step
        columns |= {name: np.asarray(columns[name]) * is_open for name in _AMOUNTS}
        if self.schedule is not None:
            columns["schedule"] = np.tile(self.schedule, (1, len(problem.scenarios), 1)).ravel()
        if self._cuts is not None:
            repeats = problem.lattice.treatments
            for name, table in zip(("threshold", "share_at_threshold"), self._cuts, strict=True):
                columns[name] = table.ravel().repeat(repeats)
        return columns

    def fields(self) -> Mapping[str, object]:
        problem, decided = self.problem, self.policy is not None
        names = ("spend", "thresholds", "split_step", "rho")
        parts: dict[str, object] = {}
        if problem.scenarios:
            parts["scenarios"] = records(self._by_scenario()) if decided else None
            parts["schedule"] = records(self._scenario_tables()["Schedule"]) if decided else None
        if problem.treatments:
            parts["treatments"] = records(self.totals("treatment")) if decided else None
        return {
            "problem": "over-time",
            **super().fields(),
            "budget": problem.budget if problem.has_budget else None,
            "baseline": self.baseline if decided else None,
            "prior_step": problem.prior_step,
            "ranked": problem.imposes_order if decided else None,
            "fees": self.fees,
            **{name: getattr(self, name) if decided else None for name in names},
            **parts,
            "states": records(self.states()) if decided else None,
        }

    def _held_fixed(self) -> list[str]:
        shares = self.problem.objective == "worst-share"
        return super()._held_fixed() + ["each scenario's own optimum"] * shares

    @property
    def _decision(self) -> tuple[Floats, Floats]:
        if self.policy is None or self.present is None:
            raise InputError(f"there is no plan: the status is {self.status}. {self.message}")
        return self.policy, self.present

    def _table(self, by: Sequence[str], amounts: Sequence[str]) -> dict[str, Any]:
        view = OverTimeView(self.problem.decision)
        keys = np.meshgrid(*(np.array(view.by(name).labels) for name in by), indexing="ij")
        columns: dict[str, Any] = {
            name: key.ravel().astype(int) if name == "step" else key.ravel().tolist()
            for name, key in zip(by, keys, strict=True)
        }
        return columns | {name: self._amount(name, *by) for name in amounts}

    def _amount(self, amount: str, *by: str) -> Floats:
        """One amount, as the view gives it on this plan's numbers."""
        decision = self.problem.decision
        blocks = [getattr(decision, amount if amount in _AMOUNTS else "treated")]
        if amount in _OF_PEOPLE or set(by) & set(decision.lattice.labels):
            blocks += [decision.share, *decision.remainders]
        view = OverTimeView(decision).on_numbers(decision.values(*self._decision, blocks))
        return np.asarray(getattr(view.by(*by), amount).affine.constant)

    def _scenario_tables(self) -> dict[str, Columns]:
        """The rule to follow, and what it gives in each scenario."""
        assert self.schedule is not None
        problem = self.problem
        by = ["step", *["group"] * bool(problem.groups), *["treatment"] * bool(problem.treatments)]
        schedule = self._table(by, ()) | {"spend": self.schedule.ravel()}
        if self.shared_rule and not problem.imposes_order and "state" in problem.lattice.labels:
            schedule["order"] = self.shared_rule.in_words()
        return {"Schedule": schedule, "By scenario": self._by_scenario()}

    def _by_scenario(self) -> Columns:
        columns, optima = dict(self.totals("scenario")), self.problem.scenario_optima
        if optima is not None:
            shares = np.divide(columns["benefit"], optima, np.ones(len(optima)), where=optima > 0)
            columns |= {"own_optimum": optima, "share": shares}
        return columns

    @cached_property
    def _fraction_treated(self) -> Floats:
        return np.asarray(np.atleast_2d(self._decision[0]).sum(axis=0))

    @cached_property
    def _split(self) -> int | None:
        fraction, present = self._fraction_treated, self._decision[1]
        partial = np.flatnonzero((present > 0) & (fraction > 0) & (fraction < 1))
        return int(partial[0]) if len(partial) == 1 else None

    @cached_property
    def _cuts(self) -> tuple[Ints, Floats] | None:
        """By step and group, the threshold and the fraction treated at it."""
        lattice, (policy, present) = self.problem.lattice, self._decision
        if set(lattice.labels) != {"count"} or self.problem.scenarios:
            return None
        if lattice.disorder(policy, present) > ORDER_TOLERANCE:
            return None
        count, cell, served = lattice.count, lattice.cell, self._fraction_treated * present > 0
        lowest = np.full(lattice.horizon * lattice.groups, lattice.horizon + 1)
        above = np.zeros_like(lowest)
        np.minimum.at(lowest, cell[served], count[served])
        np.maximum.at(above, cell[present > 0], count[present > 0] + 1)
        threshold = np.minimum(lowest, above)
        at_threshold = served & (count == threshold[cell])
        share = np.full(len(threshold), np.nan)
        share[cell[at_threshold]] = self._fraction_treated[at_threshold]
        return frozen(threshold.reshape(-1, lattice.groups)), share
