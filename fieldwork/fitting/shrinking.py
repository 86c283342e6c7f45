"""The latest-signal model: each state's observed rates, shrunk toward the paper's model.

Real records depart from the paper's model in ways that many states share: some steps are harder
than others, and a recent warning says more than an old one. So the paper's rates are corrected
for those first, and a state with few people borrows from all the states that are like it.

`latest_failure_odds` and `latest_warning_odds` are the factors by which a latest warning multiplies
the odds of failing and of another warning. Past the last step on record, the rates follow the
prior.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from ...base.arrays import Floats
from .chances import Chances, clipped
from .histories import Tally

_STRENGTHS = 2.0 ** np.arange(20, -1, -1)  # in pseudo-observations; a tie goes to the strongest
_ROUNDS = 4  # of fitting the steps' and the shared corrections in turn


@dataclass(frozen=True, eq=False)
class RatesFit:
    """The model's chances, and the corrections behind them."""

    chances: Chances
    parameters: dict[str, float]

    @classmethod
    def of(cls, tally: Tally, paper: Chances) -> "RatesFit":
        """From the counts, and the paper's model as fitted to the same counts."""
        failure, failure_odds = _corrected(tally, tally.failed, tally.present, paper.failure)
        warning, warning_odds = _corrected(tally, tally.warned, tally.followed, paper.warning)
        first = (np.array([x]) for x in (tally.first[1], tally.first.sum(), paper.first_warning))
        chances = Chances(
            tally.states,
            float(shrunk(*first)[0]),
            shrunk(tally.failed, tally.present, failure),
            shrunk(tally.warned, tally.followed, warning),
            _exits(tally),
        )
        return cls(
            chances, {"latest_failure_odds": failure_odds, "latest_warning_odds": warning_odds}
        )


def shrunk(events: Floats, trials: Floats, target: Floats) -> Floats:
    """(events + s · target) / (trials + s), with the s that best predicts each person left out.

    Nobody is twice in one cell, so leaving a person out only takes 1 from its counts.
    """
    seen, s = trials > 1, _STRENGTHS[:, None]  # a lone person is predicted alike by every s
    hits, total, prior = events[seen], trials[seen], target[seen]
    log_likelihood = -np.log(total - 1 + s) @ total
    for count, chance in ((hits, prior), (total - hits, 1 - prior)):
        some = count > 0
        log_likelihood += np.log(count[some] - 1 + s * chance[some]) @ count[some]
    strength = _STRENGTHS[np.argmax(log_likelihood)]
    return clipped((events + strength * target) / (trials + strength))


def _exits(tally: Tally) -> Floats | None:
    """The paper's model has none, so they are shrunk toward their overall rate."""
    if not tally.exited.any():
        return None
    survivors = tally.present - tally.failed
    overall = clipped(np.full(tally.states.size, tally.exited.sum() / survivors.sum()))
    return shrunk(tally.exited, survivors, _corrected(tally, tally.exited, survivors, overall)[0])


def _corrected(tally: Tally, events: Floats, trials: Floats, paper: Floats) -> tuple[Floats, float]:
    """The paper's log-odds, rescaled, and shifted for each step and for a latest warning.

    Also the factor by which that warning multiplies the odds.
    """
    states, seen, base = tally.states, trials > 0, logit(paper)
    if not seen.any():
        return paper, 1.0
    terms = np.array([np.ones(states.size), base - np.average(base, weights=trials), states.latest])
    hits, total, step, own = events[seen], trials[seen], states.step[seen] - 1, terms[:, seen]
    step_hits, step_total = states.by_step(events), states.by_step(trials)
    effects = np.zeros(len(terms))
    for _ in range(_ROUNDS):
        amounts = np.bincount(step, total * expit(base[seen] + effects @ own), states.steps)
        expected = clipped(amounts / np.maximum(step_total, 1))
        shifts = logit(shrunk(step_hits, step_total, expected)) - logit(expected)
        effects = _regression(hits, total, base[seen] + shifts[step], own, effects)
    corrected = expit(base + shifts[states.step - 1] + effects @ terms)
    return clipped(corrected), float(np.exp(effects[2]))


def _regression(
    hits: Floats, total: Floats, offset: Floats, terms: Floats, start: Floats
) -> Floats:
    """Logistic regression by Newton's method, with an offset and a standard normal prior."""
    effects = start
    for _ in range(50):
        chance = expit(offset + effects @ terms)
        curvature = (terms * total * chance * (1 - chance)) @ terms.T + np.eye(len(terms))
        step = np.linalg.solve(curvature, terms @ (hits - total * chance) - effects)
        largest_change = np.abs(step @ terms).max()
        effects = effects + step / max(1, largest_change / 2)  # a long step would overshoot
        if largest_change < 1e-4:
            break
    return effects
