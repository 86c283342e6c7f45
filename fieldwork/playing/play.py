"""The one loop in which policies meet people."""

from collections.abc import Mapping
from typing import Protocol, TypeVar

import numpy as np

from ...base.arrays import Floats
from ..replanning.snapshot import Policy, Snapshot

Result_co = TypeVar("Result_co", covariant=True)


class Cohort(Protocol[Result_co]):
    """People who come, change state and leave. Each policy meets its own copy of them."""

    def start(self, policies: int) -> range:
        """Go back to the beginning, with a copy for each of so many policies. Return the steps."""

    def snapshots(self, step: int) -> list[Snapshot]:
        """What each policy knows at this step."""

    def treat(self, step: int, chosen: Floats) -> None:
        """Treat `chosen[policy, cohort, treatment, state]` people, and move on to the next step."""

    def result(self, policy: int) -> Result_co:
        """What the policy with this number achieved."""


def play(policies: Mapping[str, Policy], cohort: Cohort[Result_co]) -> dict[str, Result_co]:
    """Each policy's result on the same people, whether they are simulated or recorded."""
    from tqdm import tqdm

    for step in tqdm(cohort.start(len(policies)), "steps", disable=None, leave=False, delay=1):
        pairs = zip(policies.values(), cohort.snapshots(step), strict=True)
        cohort.treat(step, np.array([policy(snapshot) for policy, snapshot in pairs]))
    return {name: cohort.result(number) for number, name in enumerate(policies)}
