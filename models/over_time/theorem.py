"""Which parts of a problem lie outside the paper's model, and outside Theorem 5.1."""

import numpy as np

from ...base.errors import Refusal
from .group import Group
from .problem import OverTimeAllocation
from .utilities import Utility


def beyond_the_budget(problem: OverTimeAllocation) -> list[str]:
    """The names of whatever goes beyond total utility under one budget."""
    objective = problem.objective if isinstance(problem.objective, str) else "objective"
    names = [rule.title for rule in problem.rules]
    return names + [objective] * (objective != "total") + ["scenarios"] * bool(problem.scenarios)


def beyond_the_paper(problem: OverTimeAllocation) -> list[str]:
    """The names of whatever the paper's one cohort, one prior and one treatment leave out."""
    groups = problem.all_groups
    features = {
        "groups": len(groups) > 1,
        **{name: name != "prior" for group in groups for name in group.risk_models},
        "arrivals": any(group.entrants(problem.horizon)[1:].any() for group in groups),
        "a group's own horizon": any(group.horizon != problem.horizon for group in groups),
        "treatments": any(group.treatments[1:] or _scales_anything(group) for group in groups),
        **dict.fromkeys(problem.repeatable_treatments, True),
        "efficacy by state": not all(map(_has_one_efficacy, groups)),
        "progress": problem.progress is not None,
    }
    return beyond_the_budget(problem) + [name for name, there in features.items() if there]


def require_paper_model(problem: OverTimeAllocation, purpose: str, advice: str = "") -> Group:
    """The problem's one group. Raises `Refusal`, naming the `purpose`, if it is not the paper's."""
    if beyond := beyond_the_paper(problem):
        raise Refusal(
            f"{purpose} cannot honour {', '.join(map(repr, beyond))}: it needs the paper's one"
            f" prior, one treatment and one budget. {advice}".strip()
        )
    return problem.all_groups[0]


def outside_theorem(problem: OverTimeAllocation) -> str | None:
    """Why Theorem 5.1 does not cover each group under the budget alone. None if it does.

    Where it does, the best plan at any price treats higher counts first, so the order is free.
    """
    for group in problem.all_groups:
        assert isinstance(group.utility, Utility) and group.horizon is not None
        if group.prior is None or problem.scenarios:
            return "a prior"
        if len(group.treatments) > 1 or not _has_one_efficacy(group):
            return "one treatment that works alike for everyone"
        if np.ptp(np.atleast_1d(group.cost or 1.0)):
            return "a cost that does not vary by step"
        if not group.utility.is_monotone(group.horizon):
            return "a utility that rises with p and falls with t"
    return None


def _has_one_efficacy(group: Group) -> bool:
    efficacies = group.efficacy, *(treatment.efficacy for treatment in group.treatments)
    return all(isinstance(efficacy, float) for efficacy in efficacies)


def _scales_anything(group: Group) -> bool:
    return any((treatment.cost, treatment.efficacy) != (1, 1) for treatment in group.treatments)
