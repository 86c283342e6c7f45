"""What a constraint sees of a trial over time."""

from typing import Any, Self, cast

from ..language.expression import Expression
from ..over_time.totals import Totals
from ..over_time.view import OverTimeView
from .decision import TrialDecision


class TrialTotals(Totals):
    """`Totals`, with the `controls` and the `enrolled` besides."""

    @property
    def controls(self) -> Expression:
        """People drawn as controls."""
        decision = cast(TrialDecision, self._decision)
        drawn = self._remaining(decision.controls, 1.0)
        past = decision.past_controls
        return self._amount("controls", drawn if past is None else drawn + self._plain(past))

    @property
    def enrolled(self) -> Expression:
        """People who enter the lottery: the treated and the controls."""
        return self._amount("enrolled", (self.treated + self.controls).affine)

    def where(self, **conditions: Any) -> Self:
        """The same amounts for fewer people. See `Totals.where`."""
        return cast(Self, super().where(**conditions))

    def by(self, *names: str) -> Self:
        """The same amounts, with an entry for each value of these `names`."""
        return cast(Self, super().by(*names))


class TrialView(OverTimeView):
    """An `OverTimeView`, with the `controls` and the `enrolled` at each step besides.

    They can be narrowed and summed like the rest: `view.group("north").controls`. A control is
    untreated, and so counts among `present`, `left` and `failures`.
    """

    decision: TrialDecision

    def where(self, **conditions: Any) -> TrialTotals:
        """The amounts by step, for the people who meet these `conditions`. See `Totals.where`."""
        return TrialTotals(self, self.decision, None).where(**conditions)

    def by(self, *names: str) -> TrialTotals:
        """The amounts with an entry for each value of these `names`, such as a group's label."""
        return self.where().by(*names)

    @property
    def controls(self) -> Expression:
        """People drawn as controls at each step."""
        return self.where().controls

    @property
    def enrolled(self) -> Expression:
        """People who enter the lottery at each step: the treated and the controls."""
        return self.where().enrolled
