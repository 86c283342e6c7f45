"""A plan's index against the Whittle index, on simulated cohorts under a cap at each step.

The Whittle indices come from markovianbandit-pkg. Its policy calls those with the highest index,
and is given the best of several discounts, chosen on separate cohorts. Where an arm is not
indexable, it takes what the package's algorithm gives with the check off.

The cohorts are simulated here, by counts, and scored by the rewards that they really earn. So this
shares only the policies with `simulate`. Figures are gains over calling nobody, with 95% intervals.
"""

import contextlib
import io

import markovianbandit
import numpy as np
from page import parser_for, publish, table

from forestall.fieldwork.playing.priority import Caps, by_index, by_priority
from forestall.fieldwork.replanning.snapshot import Snapshot
from forestall.models import Chain, Group, OverTimeAllocation, StepCap, Treatment
from forestall.solvers import solve

DISCOUNTS = (0.5, 0.9, 0.99, 0.9999)


def two_states(random):
    """Engaged or lapsed. A call raises the chance of being engaged."""
    engaged = np.sort(random.uniform(0.02, 0.9, 2))
    called = engaged + (1 - engaged) * random.uniform(0.05, 0.6, 2)
    return np.c_[1 - engaged, engaged], np.c_[1 - called, called], np.array([0.0, 1])


def dense(random):
    return *random.dirichlet(np.ones(5), (2, 5)), random.random(5)


def wearing_off(random):
    """The state is the time since the last call, and the reward decays with it."""
    untreated, called = np.eye(8, k=1), np.zeros((8, 8))
    untreated[-1, -1] = called[:, 0] = 1
    return untreated, called, random.uniform(0.3, 1) * random.uniform(0.5, 0.95) ** np.arange(8)


def slow(random):
    """People seldom move, and only to a neighbouring state."""
    near = sum(np.eye(5, k=k) for k in (-1, 1))
    moves = np.eye(5) + 0.3 * near * random.exponential(size=(2, 5, 5))
    return *(moves / moves.sum(axis=2, keepdims=True)), random.random(5)


def not_indexable(random):
    while True:
        moves = random.dirichlet(np.full(4, 0.15), (2, 4)) * 0.996 + 0.001
        arm = *moves, random.random(4)
        with contextlib.redirect_stdout(io.StringIO()):
            if not bandit(arm).is_indexable(discount=0.99):
                return arm


KINDS = [two_states, dense, wearing_off, slow, not_indexable]


def bandit(arm):
    untreated, called, reward = arm
    return markovianbandit.restless_bandit_from_P0P1_R0R1(untreated, called, reward, reward)


def as_problem(arms, people, horizon, share):
    groups = []
    for number, (untreated, called, reward) in enumerate(arms):
        states = range(len(reward))
        chain = Chain(states, 1 / len(reward), transition=untreated, reward=reward)
        call = Treatment("call", transition=called)
        groups.append(Group(str(number), people // len(arms), chain=chain, treatments=[call]))
    return OverTimeAllocation(groups=groups, horizon=horizon, constraints=[StepCap(share * people)])


def rewards(policy, arms, problem, cohorts, seed):
    """What each cohort earns. The lattice lists a step's states by state, and then by group."""
    random = np.random.default_rng(seed)
    untreated, called, reward = (np.array(own) for own in zip(*arms, strict=True))
    types, states = reward.shape
    people = random.multinomial(int(problem.sizes[0]), [1 / states] * states, (cohorts, types))
    earned, cap = np.zeros(cohorts), problem.rules[0].limit
    for step in range(1, problem.horizon + 1):
        earned += (people * reward).sum(axis=(1, 2))
        waiting = people.swapaxes(1, 2).reshape(cohorts, -1).astype(float)
        chosen = policy(Snapshot(step, waiting, np.zeros(cohorts)))
        treated = chosen.reshape(cohorts, states, types).swapaxes(1, 2).astype(int)
        assert treated.sum(axis=(1, 2)).max() <= cap
        moved = random.multinomial(people - treated, untreated) + random.multinomial(
            treated, called
        )
        people = moved.sum(axis=2)
    return earned


def whittle_policy(arms, problem, caps, discount):
    with contextlib.redirect_stdout(io.StringIO()):
        indices = [bandit(arm).whittle_indices(False, discount) for arm in arms]
    priority = np.tile(np.nan_to_num(np.transpose(indices)).ravel(), problem.horizon)
    return by_priority(problem, 1.0, priority[None], caps)


def compare(kind, people, horizon, share, cohorts, seed):
    random = np.random.default_rng(seed)
    arms = [kind(random) for _ in range(5)]
    problem = as_problem(arms, people, horizon, share)
    plan, caps = solve(problem), Caps.of(problem)
    rivals = [whittle_policy(arms, problem, caps, discount) for discount in DISCOUNTS]
    whittle = max(rivals, key=lambda own: rewards(own, arms, problem, cohorts // 4, 1).mean())
    ours, theirs = (
        (rewards(policy, arms, problem, cohorts, seed=2) - plan.baseline) / plan.bound
        for policy in (by_index(plan, 1.0, caps), whittle)
    )
    margin = 1.96 * (ours - theirs).std(ddof=1) / np.sqrt(cohorts)
    return ours.mean(), theirs.mean(), margin


def row(kind, args):
    """The lead of the plan's index over all runs, and its least share of the bound in a setting."""
    runs = [
        [
            compare(kind, people, horizon, (0.1, 0.3)[seed % 2], args.cohorts, seed)
            for seed in range(args.instances)
        ]
        for people, horizon in [(100, 12), (100, 52), (2000, 12), (2000, 52)]
    ]
    ours, theirs, margin = 100 * np.transpose(runs)
    lead, least_share = ours - theirs, ours.mean(axis=0).min()
    leads, counts = (lead.mean(), lead.max()), ((lead > margin).sum(), (lead < -margin).sum())
    name = kind.__name__.replace("_", " ")
    return [name, *(f"{points:.1f}" for points in leads), *counts, f"{least_share:.1f}%"]


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--instances", type=int, default=4, help="of each kind and setting")
    parser.add_argument("--cohorts", type=int, default=1000)
    args = parser.parse_args()
    heading = ["Arms", "Mean lead", "Largest", "Runs ahead", "Runs behind", "Least share of bound"]
    figures = table(heading, (row(kind, args) for kind in KINDS))
    if args.write:
        publish("whittle", figures)


if __name__ == "__main__":
    main()
