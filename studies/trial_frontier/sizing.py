"""From a design to the people that it needs, and the power of one cohort."""

import math
from dataclasses import dataclass

from ...models.trial.decision import Arms
from ...models.trial.problem import OverTimeTrial
from ..tradeoff.power import Analysis
from .power import PlannedTest
from .report import TrialPoint


@dataclass(frozen=True, eq=False)
class Sizing:
    """Turns designs into points of a frontier. The fields are as in `TrialFrontier`."""

    trial: OverTimeTrial
    analysis: Analysis
    people: int | None
    cluster_size: float | None
    icc: float | None

    def people_needed(self, arms: Arms | None) -> float:
        """The cohort that gives these `arms` the power asked for, before rounding up."""
        return math.inf if arms is None else self._test(arms).people_needed(self.analysis.power)

    def point(self, arms: Arms) -> TrialPoint:
        """The point of the design with these `arms`."""
        trial, people, needed = self.trial, self.people, self.people_needed(arms)
        best, size = trial.best_benefit or 0.0, float(trial.sizes.sum())
        benefit = float(arms.treated @ trial.lattice.gain)
        sample_size = max(math.ceil(needed), 1) if math.isfinite(needed) else None
        return TrialPoint(
            utility_share=benefit / best,
            sample_size=sample_size,
            treated_share=float(arms.treated.sum()) / size,
            control_share=float(arms.controls.sum()) / size,
            power=self._test(arms).power(people) if people else None,
            terms=math.ceil(sample_size / people) if people and sample_size else None,
            benefit_lost=(best - benefit) / size * people if people else None,
        )

    def _test(self, arms: Arms) -> PlannedTest:
        enrolled, size = (arms.treated > 0) & (arms.controls > 0), self.trial.sizes.sum()
        return PlannedTest(
            treated=arms.treated[enrolled] / size,
            controls=arms.controls[enrolled] / size,
            outcomes=self.trial.decision.outcomes.at(enrolled),
            significance=self.analysis.significance,
            cluster_size=self.cluster_size,
            icc=self.icc or 0.0,
        )
