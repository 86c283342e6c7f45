"""How well a model predicts people whom it was not fitted to, and whether that can be true."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import expit

from ...base.arrays import Flags, Floats, Ints
from ...base.errors import InputError
from ...base.report import Columns
from .outcomes import Outcomes

_TOO_GOOD = 0.99  # an AUC that records of people reach only when they give the outcome away
_FEWEST_TO_TELL = 20  # people on either side, for luck not to explain such an AUC
_MOST_ROWS_CHECKED = 50_000  # of each column, for whether it holds the length of a history


class Ranking:
    """Rows in order of a score within each set, from which AUCs are counted.

    Args:
        sets: By row, a small number that rows share if they are to be compared.
        score: Each row's score.

    Attributes:
        by_score: The rows from the lowest score to the highest, whatever their set.
    """

    def __init__(self, sets: Ints, score: Floats) -> None:
        self.by_score = np.argsort(score)
        self._order = self.by_score[np.argsort(sets.astype(np.int16)[self.by_score], kind="stable")]
        sets, score = sets[self._order], score[self._order]
        is_new = (np.diff(sets, prepend=-1) != 0) | (score != np.roll(score, 1))
        self._tie_starts = np.flatnonzero(is_new)
        self._set = sets[self._tie_starts]

    def auc(self, yes: Flags, no: Flags) -> float | None:
        """Of pairs in one set, one from each side, the share in which `yes` scores higher."""
        if not (yes.any() and no.any()):
            return None
        yeses, noes = (
            np.add.reduceat(side[self._order], self._tie_starts, dtype=float) for side in (yes, no)
        )
        before = noes.cumsum() - noes
        lower = before - before[np.searchsorted(self._set, self._set)]
        pairs = np.bincount(self._set, yeses) @ np.bincount(self._set, noes)
        return float(yeses @ (lower + noes / 2) / pairs) if pairs else None


class Accuracy:
    """Held-out predictions set against what happened.

    Args:
        outcomes: The records.
        held_out: By row, the log-odds of failing by the horizon, from a fit without that person.
        fold: By person, the fold in which they were held out.
    """

    def __init__(self, outcomes: Outcomes, held_out: Floats, fold: Ints) -> None:
        self._outcomes, self._held_out = outcomes, held_out
        # Pairs come from one step and one fold. Across folds, people with the same records would be
        # ranked by which failures their models had not seen, and so the wrong way round.
        panel = outcomes.panel
        self._ranking = Ranking(panel.step * (fold.max() + 1) + fold[panel.person], held_out)
        self._failing, self._safe = outcomes.known == 1, outcomes.known == 0

    @property
    def auc(self) -> tuple[float | None, float | None]:
        """The AUC for failure by the horizon: at step 1, and within all steps. None if withheld."""
        if self.withheld:
            return None, None
        first = self._outcomes.panel.step == 1
        at_first = self._ranking.auc(self._failing & first, self._safe & first)
        return None if at_first in (0, 1) else at_first, self._overall

    @property
    def withheld(self) -> str | None:
        """Why there is no AUC, if there is none."""
        if not self._safe.any():
            return "everyone who was followed to the end failed. Are those who did not missing?"
        if self._overall is None or not 1 - _TOO_GOOD < self._overall < _TOO_GOOD:
            return "too few people failed to measure it, or a column holds the outcome"
        return None

    def calibration(self) -> Columns:
        """By tenth of the held-out risk, the predicted and the observed failures by the horizon.

        A censored person's outcome is the prediction at the moment of censoring.
        """
        chance, rows = expit(self._held_out), self._ranking.by_score
        rows = rows[self._outcomes.panel.untreated[rows]]
        observed = self._outcomes.targets(chance, blend=0)
        # Rows that tie stay together, so that their order plays no part.
        tenths = np.arange(1, 10) * len(rows) // 10
        ends = np.searchsorted(chance[rows], chance[rows[tenths]])
        parts = {tenth: own for tenth, own in enumerate(np.split(rows, ends), 1) if len(own)}
        return {
            "tenth": list(parts),
            "rows": [len(own) for own in parts.values()],
            "predicted": [float(chance[own].mean().round(12)) for own in parts.values()],
            "observed": [float(observed[own].mean().round(12)) for own in parts.values()],
        }

    def check_not_given_away(self, columns: Sequence[str]) -> None:
        """Refuse a model that knew the outcome from its `columns`, which come strongest first."""
        panel = self._outcomes.panel
        now = panel.failed & panel.untreated, ~panel.failed & panel.untreated
        questions = {"who fails": (self._failing, self._safe), "when people fail": now}
        for question, (yes, no) in questions.items():
            if self._are_enough(yes, no) and (auc := self._ranking.auc(yes, no) or 0) >= _TOO_GOOD:
                raise _given_away(
                    columns[0], f"the model tells {question} with an AUC of {auc:.3f}"
                )
        for column in filter(self._holds_lengths, columns):
            raise _given_away(column, "it tells when people fail")

    @cached_property
    def _overall(self) -> float | None:
        return self._ranking.auc(self._failing, self._safe)

    def _holds_lengths(self, column: str) -> bool:
        """Whether it parts those who fail at a step from those who go on, as a duration does."""
        panel, rows = self._outcomes.panel, slice(_MOST_ROWS_CHECKED)
        try:
            values = panel.numbers(column, rows)
        except InputError:  # labels, which have no order
            return False
        at_risk = (self._outcomes.steps_left[rows] > 1) & panel.untreated[rows] & ~np.isnan(values)
        yes, no = at_risk & panel.failed[rows], at_risk & self._outcomes.continues[rows]
        if not self._are_enough(yes, no):
            return False
        auc = Ranking(panel.step[rows], np.nan_to_num(values)).auc(yes, no)
        return auc is not None and max(auc, 1 - auc) >= _TOO_GOOD

    def _are_enough(self, *sides: Flags) -> bool:
        person = self._outcomes.panel.person[: len(sides[0])]
        people = (np.count_nonzero(np.diff(person[side], prepend=-1)) for side in sides)
        return bool(min(people) >= _FEWEST_TO_TELL)


def _given_away(column: str, evidence: str) -> InputError:
    return InputError(
        f"the column {column!r} seems to hold the outcome: {evidence}, which no real forecast does."
        " Leave it out, or give each row only what was known at its step."
    )
