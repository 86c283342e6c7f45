"""The choice between re-planning and simpler timing, made on people the model was not fitted to.

Estimated moves between states flatter waiting, since the later states that look best are partly
the lucky ones. So each way of spending is replayed on every fold, with a model fitted to the rest.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...base.arrays import Flags, Floats
from ...base.report import Columns
from ...models.over_time.problem import OverTimeAllocation
from ..panel import NEVER, Panel
from ..playing.play import play
from ..playing.policies import with_timing
from ..playing.recorded import RecordedCohort, Replay, lead_and_error
from ..replanning.replanner import Planner

MEANINGS = {
    "replan": "re-planned at each step",
    "at-once": "the highest risks, all at once",
    "evenly": "the highest risks at each step, with the budget spread evenly",
}


class HeldOut:
    """One fold of people, on whom timings are tried.

    Args:
        panel: The records.
        people: By person, whether they are in the fold.
        problem: A problem that was fitted without them.
        scores: By row, any scores that were fitted so.
    """

    def __init__(
        self, panel: Panel, people: Flags, problem: OverTimeAllocation, scores: Floats | None
    ) -> None:
        # Only people who were never treated show what waiting would have led to.
        self._people, self._problem = people & (panel.treated_at == NEVER), problem
        problems = [problem] * (problem.horizon - 1)
        self._cohort = RecordedCohort(panel, problems, included=self._people, scores=scores)

    def replays(self, share: float) -> dict[str, Replay]:
        """Each timing, with places for this share of the people."""
        planner = Planner(
            self._problem.with_changes(budget=share * self._people.sum()), whole=False
        )
        return play({rule: with_timing(planner, rule).replan for rule in MEANINGS}, self._cohort)


@dataclass(frozen=True, eq=False)
class TimingChoice:
    """The timing that was chosen at a budget, and the evidence.

    Attributes:
        rule: "replan", "at-once" or "evenly", as `OverTimeAllocation.timing` takes it.
        budget: The share of the people who could be treated.
        reached: By rule, the held-out failures that it reached. Empty if nothing was compared.
        standard_error: By rule, that of its difference from re-planning.
    """

    rule: str
    budget: float
    reached: Mapping[str, float]
    standard_error: Mapping[str, float]

    @property
    def verdict(self) -> str:
        """The choice, in words."""
        if not self.reached:
            return MEANINGS[self.rule]
        if self.rule == "replan":
            return f"{MEANINGS[self.rule]}: no simpler timing did clearly better on held-out people"
        return f"{MEANINGS[self.rule]}: it did clearly better than re-planning on held-out people"

    def columns(self) -> Columns:
        """The evidence as a table."""
        return {
            "timing": list(self.reached),
            "reached": list(self.reached.values()),
            "standard_error": list(self.standard_error.values()),
            "chosen": [rule == self.rule for rule in self.reached],
        }


def choose_timing(folds: Sequence[HeldOut], failed: Flags, share: float) -> TimingChoice:
    """Keep re-planning unless a simpler timing leads it by more than one standard error."""
    if not folds:
        return TimingChoice("replan", share, {}, {})
    by_fold = [fold.replays(share) for fold in folds]
    treated = {rule: np.sum([own[rule].chance for own in by_fold], axis=0) for rule in MEANINGS}
    leads = {rule: lead_and_error(own - treated["replan"], failed) for rule, own in treated.items()}
    clear = [rule for rule, (lead, error) in leads.items() if lead > max(error, 1)]
    return TimingChoice(
        rule=max(clear, key=lambda rule: leads[rule][0], default="replan"),
        budget=share,
        reached={rule: float(own @ failed) for rule, own in treated.items()},
        standard_error={rule: error for rule, (_, error) in leads.items()},
    )
