"""The effect in a finished trial, with an interval that fits the lottery that was used."""

from typing import Any

import numpy as np

from ...base.errors import require
from ..assignment.options import with_options
from .balance import Balance
from .effect import Arms
from .findings import Findings
from .options import AnalysisPlan, TrialLayout
from .outcome_model import outcome_model
from .reading import read_trial
from .report import Estimate


def estimate(
    data: Any,
    outcome: str,
    *,
    outcomes: Any = None,
    layout: TrialLayout | None = None,
    plan: AnalysisPlan | None = None,
    **options: Any,
) -> Estimate:
    """Estimate the average effect of treatment in a randomized trial.

    The interval is withheld, with the likely cause, for a subgroup with no events or an outcome
    that is predicted exactly. If some people had a small chance of one arm and none of them landed
    in it, the interval is widened. If they matter too much for that, the error gives the
    `min_probability` that leaves them out.

    Args:
        data: The table or the ledger that `assign` made, or any table with known probabilities and
            a row for each person. Several draws may be stacked. Or the `Ledger` of a trial over
            time, or a list of several terms' ledgers.
        outcome: The outcome's column: numbers, or yes and no.
        outcomes: A second table, matched by id, that holds the outcome and any other column that
            `data` lacks. It may be records by step, in which anyone who ever failed has the outcome
            1. For several ledgers it may be a list, with a table for each.
        layout: How the trial is recorded, if that is not as this package wrote it.
        plan: The estimator, and what else to estimate.
        **options: Any field of `TrialLayout` or `AnalysisPlan`, such as `subgroups="region"`.

    Returns:
        An `Estimate`, with the `effect`, its `standard_error` and its `interval`. For a trial over
        time it is a `TermEstimate`, which is among the treated and has `prevented` and `efficacy`.

    Raises:
        InputError: The table contradicts its record or its probabilities, an id is repeated and is
            not the `cluster`, an outcome is missing, the records stop before the trial did, an arm
            has fewer than two people or clusters, or a large band of people has nobody in one arm.

    Example:
        >>> trial = {"treated": [1, 1, 1, 0, 0, 0], "score": [7, 8, 9, 4, 5, 6]}
        >>> round(estimate(trial, "score", probability=0.5).effect, 6)
        3.0
    """
    layout = require(layout or TrialLayout(), TrialLayout, "layout")
    plan = require(plan or AnalysisPlan(), AnalysisPlan, "plan")
    layout, plan = with_options(options, layout, plan)
    trial = read_trial(data, outcome, outcomes, layout, plan)
    rng = np.random.default_rng(plan.seed)
    predicted = outcome_model(trial, rng) if plan.estimator == "aipw" else None
    everyone = Arms(trial, Balance.of(trial, rng), np.ones(len(trial.p), bool))
    return Findings(everyone, predicted).report()
