"""Section 3: how often the count of warnings puts two active people in the wrong order."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

from ...base.arrays import Floats, Ints, frozen
from ...base.errors import InputError, Refusal, require, unknown
from ...base.report import Columns, Report
from ...models.one_time import OneTimeAllocation
from ...models.over_time.group import Group
from ...models.over_time.posterior import log_joint
from ...models.over_time.problem import OverTimeAllocation
from ...models.over_time.quadrature import LOG_ZERO, Nodes, accuracy_note
from .survivors import Survivors, survivors

MOST_STEPS = 1_000
RULES = ("ties_free", "ties_half", "normal")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Ranking(Report):
    """The ranking risk Rᵗ, among pairs whose risks differ. Every array runs from step 1.

    Attributes:
        prior_step: The problem's.
        group: The group that was ranked, if one was named.
        ties_free: Rᵗ where equal counts are no loss, as the paper defines it.
        ties_half: Rᵗ where equal counts are settled by a coin.
        normal: The paper's normal approximation.
        population_effect: For each of those three, the change from t to t + 1 that comes from
            reweighting the people by Eq. (3), with t signals each. NaN at the last step.
        observation_effect: The rest of the change, which comes from then adding one signal.
        mean: The mean of p among the active.
        variance: Its variance.
        equal_risks: The share of pairs that is left out for having the same p.
        error: How far off the integrals may be.
    """

    prior_step: int
    group: str | None
    ties_free: Floats
    ties_half: Floats
    normal: Floats
    population_effect: Mapping[str, Floats]
    observation_effect: Mapping[str, Floats]
    mean: Floats
    variance: Floats
    equal_risks: Floats
    error: float

    @property
    def steps(self) -> Ints:
        """1 to the horizon."""
        return np.arange(1, len(self.mean) + 1)

    @property
    def succeeded(self) -> bool:
        return accuracy_note(self.error) is None

    @property
    def title(self) -> str:
        whose = "" if self.group is None else f" in group {self.group}"
        return f"Ranking risk{whose}: horizon {len(self.mean)}, prior at step {self.prior_step}"

    def facts(self) -> Mapping[str, object]:
        equal = np.nanmax(self.equal_risks)
        return {
            "ties free": _course(self.ties_free),
            "ties half": _course(self.ties_half),
            "left out": f"pairs of equal risk, up to {equal:.2%} of all" if equal else None,
            "inaccurate": accuracy_note(self.error),
        }

    def tables(self) -> Mapping[str, Columns]:
        changes = {
            f"{rule.removeprefix('ties_')}: {name}": effect[rule][:-1]
            for rule in RULES[:2]
            for name, effect in self._effects.items()
        }
        return {
            "By step": {"step": self.steps, **self._named(*RULES, "mean", "variance")},
            "Change to the next step, by tie rule and effect": {"step": self.steps[:-1], **changes},
        }

    def columns(self) -> Columns:
        effects = self._effects.items()
        return {
            "step": self.steps,
            **self._named(*RULES, "mean", "variance", "equal_risks"),
            **{f"{rule}_{name}": effect[rule] for rule in RULES for name, effect in effects},
        }

    def fields(self) -> Mapping[str, object]:
        return vars(self)

    @property
    def _effects(self) -> dict[str, Mapping[str, Floats]]:
        return {"population": self.population_effect, "observation": self.observation_effect}

    def _named(self, *names: str) -> Columns:
        return {name: getattr(self, name) for name in names}


def ranking(problem: OverTimeAllocation | OneTimeAllocation, group: str | None = None) -> Ranking:
    """The ranking risk at each step if nobody is treated, and why it changes.

    Args:
        problem: A problem with a prior. Its budget and constraints play no part.
        group: The group to look at, if there are several. People are ranked within their group.

    Returns:
        A `Ranking`.

    Raises:
        Refusal: The group has no prior, or has later arrivals, or the horizon is too long.
    """
    problem = problem.over_time if isinstance(problem, OneTimeAllocation) else problem
    require(problem, OverTimeAllocation, "ranking")
    with threadpool_limits(1):  # on small products, threads only wait for each other
        people = ranked_people(problem, group)
        risk, reweighted = risks(people).transpose(1, 2, 0)
    if np.isnan(risk).all():
        raise InputError("everyone active has the same risk under this prior, so none is ranked.")
    following = np.c_[risk[:, 1:], np.full(len(RULES), np.nan)]
    ties_free, ties_half, normal = frozen(risk)
    return Ranking(
        prior_step=problem.prior_step,
        group=group,
        ties_free=ties_free,
        ties_half=ties_half,
        normal=normal,
        population_effect=dict(zip(RULES, frozen(reweighted - risk), strict=True)),
        observation_effect=dict(zip(RULES, frozen(following - reweighted), strict=True)),
        mean=frozen(people.mean(people.points.p)),
        variance=frozen(people.variance(people.points.p)),
        equal_risks=frozen(people.equal_risks()),
        error=people.error,
    )


def ranked_people(problem: OverTimeAllocation, group: str | None = None) -> Survivors:
    """The active people of one group, resolved finely enough for `risks`."""
    chosen = chosen_group(problem, group)
    if chosen.prior is None or chosen.signal is None:
        model = chosen.risk_models[0]
        raise Refusal(f"ranking risk cannot honour {model!r}: it needs a prior on hidden risks.")
    if chosen.entrants(problem.horizon)[1:].any():
        raise Refusal("ranking risk cannot honour 'arrivals': it follows one cohort.")
    if problem.progress is not None:
        raise Refusal("ranking risk cannot honour 'progress': it is for an untreated cohort.")
    if problem.horizon > MOST_STEPS:
        raise Refusal(
            f"ranking risk takes a horizon of at most {MOST_STEPS:,}, not {problem.horizon:,}."
            " Shorten it: the risk at a step does not depend on the horizon."
        )
    return survivors(
        chosen.prior, chosen.signal, chosen.horizon or 1, problem.prior_step, counts=True
    )


def risks(people: Survivors) -> Floats:
    """Rᵗ by step, population (that step's, then the next one's) and rule. NaN with no pairs."""
    low, high = np.nonzero(people.ordered)
    table = np.full((people.horizon, 2, len(RULES)), np.nan)
    if not len(low):
        return table
    ordered = people.ordered[low, high]
    for at, losses in enumerate(_losses(people, low, high)):
        # One atom may outlast the rest by any factor, so pairs are scaled among themselves.
        logs = people.log_scale[at, low] + people.log_scale[at, high]
        if not (peak := logs.max()) > LOG_ZERO / 2:
            break
        weights = ordered * np.exp(np.maximum(logs - peak, -100))
        weights /= weights.sum()
        table[at, 0] = losses[-1] @ weights
        if at:
            table[at - 1, 1] = losses[0] @ weights
    return np.asarray(np.clip(table, 0, 1))


def _losses(people: Survivors, low: Ints, high: Ints) -> Iterator[list[Floats]]:
    """Each rule's loss for each pair of points, with the step before's signals and this one's."""
    points = Nodes(people.points.log_p, people.points.log_q, np.zeros(len(people.points)))
    warning, quiet = np.exp(people.signal.log_chances(points))
    spread = np.sqrt((warning * quiet)[low] + (warning * quiet)[high])
    apart = (warning[high] * quiet[low] - warning[low] * quiet[high]) / np.maximum(spread, 1e-300)
    pair = low * len(points) + high
    latest: list[Floats] = []
    for step in range(1, people.horizon + 1):
        logs = log_joint(points, people.signal, step, prior_step=step)
        counts = np.exp(logs, out=np.zeros_like(logs), where=logs > -100)
        wrong = (counts[1:].T @ counts[:-1].cumsum(axis=0)).take(pair)
        tied = (counts.T @ counts).take(pair)
        latest = [*latest[-1:], np.array([wrong, wrong + tied / 2, ndtr(-apart * np.sqrt(step))])]
        yield latest


def chosen_group(problem: OverTimeAllocation, name: str | None) -> Group:
    """The group of that name, which may be left out if there is only one."""
    if problem.scenarios:
        raise Refusal("this takes one prior, not 'scenarios'. Choose one with in_scenario(name).")
    groups = {group.name: group for group in problem.all_groups}
    if name is None and len(groups) > 1:
        raise Refusal(f"this takes one of the 'groups'. Name it with --group: {', '.join(groups)}.")
    if name is not None and name not in groups:
        raise unknown("group", name, groups)
    return problem.all_groups[0] if name is None else groups[name]


def _course(risk: Floats) -> str:
    changes = np.diff(risk)
    rises = f"; rises in {(changes > 1e-10).sum()} of {len(changes)} steps" * (len(changes) > 0)
    return f"least at step {np.nanargmin(risk) + 1} ({np.nanmin(risk):.7g}){rises}"
