"""Bias, coverage and power of a trial over time, on simulated terms of individuals.

    python benchmarks/trial_over_time.py [--terms 2000] [--only NAME] [--records PANEL.csv]

Each term is re-planned at every step by the planner and the lottery that `roster` uses, and its
ledger goes to `estimate`. The truth is the number of failures that the term's treatments prevented.
`--records` adds real histories with a simulated effect: a panel with a column `cohort`, on one of
which a model is fitted for the next. `--power` runs other trials, each of the size that `frontier`
asks for. `--speed` times the two solvers at 365 steps.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from forestall.base.arrays import Flags, Ints
from forestall.fieldwork import Ledger, estimate, fit
from forestall.fieldwork.ledger import LedgerEntry
from forestall.fieldwork.locating import locate, panel_for
from forestall.fieldwork.rosters.trial.drawing import draw_clusters, draw_people
from forestall.fieldwork.rosters.trial.planning import TrialPlanner
from forestall.instances import read_table
from forestall.models import BetaPrior, InputError, OverTimeTrial
from forestall.models.over_time.passes import compile_passes
from forestall.solvers import solve
from forestall.studies import frontier

PEOPLE, CLASSES = 2_000, 40
DESIGNED = OverTimeTrial(
    prior=BetaPrior(0.1, 1.5), prior_step=1, horizon=5, size=PEOPLE, budget=150, efficacy=0.3,
    utility_share=0.85,
)  # fmt: skip


@dataclass
class Cohort:
    """Each person's state at each step, or -1; who fails if untreated; and their class, if any."""

    states: Ints
    fails: Flags
    classes: list[str] | None = None


World = Callable[[np.random.Generator], Cohort]


def individuals(
    alpha: float, beta: float, people: int = PEOPLE, in_classes: bool = False, household: int = 0
) -> World:
    """People with risks from a Beta distribution.

    With `in_classes`, risk also depends on the class. With `household`, people live in clusters of
    that size, and half of them fail by their cluster's luck in place of their own.
    """
    lattice, steps = DESIGNED.lattice, np.arange(1, DESIGNED.horizon + 1)[:, None]

    def draw(rng: np.random.Generator) -> Cohort:
        risk, classes = rng.beta(alpha, beta, people), None
        if in_classes:
            own = rng.choice(CLASSES, people, p=rng.dirichlet(np.full(CLASSES, 4)))
            risk, classes = risk ** np.exp(rng.normal(0, 0.2, CLASSES))[own], list(map(str, own))
        luck = rng.random((2, len(steps), people))
        if household:
            own = np.arange(people) // household
            shared = rng.random((len(steps), own.max() + 1))[:, own]
            luck[1] = np.where(rng.random(people) < 0.5, shared, luck[1])
            classes = list(map(str, own))
        warned, failing = luck < risk
        gone = np.vstack([np.zeros(people), failing[:-1].cumsum(axis=0)]) > 0
        states = lattice.starts[steps - 1] + warned.cumsum(axis=0)
        return Cohort(np.where(gone, -1, states), gone[-1], classes)

    return draw


def run_term(
    planner: TrialPlanner, cohort: Cohort, efficacy: float, rng: np.random.Generator
) -> tuple[Ledger, Flags]:
    """One term's ledger, and who failed."""
    trial, lattice = planner.trial, planner.trial.lattice
    failure = planner.design.problem.decision.outcomes.failure
    waiting = np.ones(len(cohort.fails), bool)
    ledger, failed, so_far = Ledger(), cohort.fails.copy(), np.zeros((2, lattice.size))
    for step in range(1, trial.horizon):
        layer, line = lattice.layer(step), np.flatnonzero(waiting & (cohort.states[step - 1] >= 0))
        line = rng.permutation(line)
        line = line[np.argsort(-cohort.states[step - 1, line], kind="stable")]
        states = cohort.states[step - 1, line] - layer.start
        counts = np.bincount(states, minlength=layer.stop - layer.start).astype(float)
        if (plan := planner.plan(step, counts, *so_far)) is None:
            continue
        classes = [cohort.classes[person] if cohort.classes else "" for person in line]
        if cohort.classes:
            arms = {e.cluster: (e.chance or 0, not e.in_control_arm) for e in ledger.enrolled}
            drawn = draw_clusters(plan, states, classes, arms, rng)
        else:
            drawn = draw_people(plan, states, lattice.group[layer], trial.gamma, rng)
        people, own = line[drawn.places], states[drawn.places] + layer.start
        waiting[people] = False
        np.add.at(so_far, (1 - drawn.treated, own), 1)
        failed[people[drawn.treated & (rng.random(len(people)) < efficacy)]] = False
        entries = [
            LedgerEntry(
                "offered" if drawn.treated[at] else "control",
                step,
                str(people[at]),
                chance=drawn.chances[at],
                prediction=failure[own[at]],
                benefit=lattice.gain[own[at]],
                cluster=classes[place],
            )
            for at, place in enumerate(drawn.places)
        ]
        ledger = ledger.with_run(step, entries)
    assert so_far[0] @ lattice.cost <= trial.budget
    return ledger, failed


class Study:
    """One row of the table: a trial, the world that it is run in, and the true efficacy."""

    def __init__(
        self, name: str, trial: OverTimeTrial, world: World, efficacy: float, **clusters: float
    ) -> None:
        self.name, self.world, self.efficacy, self.clusters = name, world, efficacy, clusters
        self.planner = TrialPlanner(trial, one_chance=bool(world(np.random.default_rng(0)).classes))

    def term(self, number: int) -> tuple[float, ...] | None:
        """The figures of the term with this number, or None if `estimate` refuses it."""
        rng = np.random.default_rng([number, *self.name.encode()])
        cohort = self.world(rng)
        ledger, failed = run_term(self.planner, cohort, self.efficacy, rng)
        try:
            found = estimate(ledger, "y", outcomes={"id": np.arange(len(failed)), "y": failed})
        except InputError:
            return None
        truth = cohort.fails.sum() - failed.sum()
        (low, high), (least, most) = found.prevented_interval, found.efficacy_interval
        benefit = sum(entry.benefit for entry in ledger.enrolled if entry.had_treatment)
        checks = low <= truth <= high, least <= self.efficacy <= most, found.p_value < 0.05
        return truth, found.prevented - truth, *checks, benefit

    def summary(self, terms: list[tuple[float, ...] | None]) -> str:
        """The row, in words. What is promised holds only if the trial's model is right."""
        rows, design = np.array([term for term in terms if term], float), self.planner.design
        truth, error, covered, efficacy_covered, rejected, benefit = rows.T
        promised = frontier(self.planner.trial, 2, **self.clusters).marks["this design"].power
        return (
            f"{self.name}: {len(terms)} terms, {len(terms) - len(rows)} refused;"
            f" prevented {truth.mean():.1f},"
            f" bias {error.mean():+.2f} ± {error.std() / len(error) ** 0.5:.2f};"
            f" coverage {covered.mean():.1%}, of the efficacy {efficacy_covered.mean():.1%};"
            f" power {rejected.mean():.1%}, promised {promised:.1%};"
            f" benefit kept {benefit.mean() / design.problem.best_benefit:.1%}"
        )


def real_histories(path: str, past: str, present: str) -> tuple[OverTimeTrial, World]:
    """A trial from a model fitted on one cohort, and the next cohort as it really went."""
    table = read_table(path)
    earlier, later = (table.take(table.texts("cohort") == name) for name in (past, present))
    size = len(set(later.texts("id")))
    model = fit(earlier, bootstrap=0).problem(budget=0.25)
    trial = OverTimeTrial.of(model, size=size, budget=size // 4, efficacy=0.4, utility_share=0.8)
    panel = panel_for(trial.allocation, later)
    places = [locate(trial.allocation, panel, step) for step in range(1, trial.horizon)]
    states = np.array([np.where(place.active, place.state, -1) for place in places])
    cohort = Cohort(states, panel.failed[panel.last_row])
    return trial, lambda _: cohort


def designs(args: argparse.Namespace) -> Iterator[tuple[str, OverTimeTrial, World, float]]:
    """Each row's name, trial, world and true efficacy."""
    yield "right prior", DESIGNED, individuals(0.1, 1.5), 0.3
    yield "no effect", DESIGNED, individuals(0.1, 1.5), 0.0
    yield "wrong prior", DESIGNED, individuals(0.5, 6), 0.3
    yield (
        "classes",
        replace(DESIGNED, utility_share=0.7),
        individuals(0.1, 1.5, in_classes=True),
        0.3,
    )
    if args.records:
        yield "real histories", *real_histories(args.records, *args.cohorts), 0.4


def sized_studies() -> Iterator[Study]:
    """Trials whose cohort is the one that `frontier` gives for 80% power."""
    rare, even = {"prior": BetaPrior(0.5, 20), "utility_share": 0.75}, {"utility_share": 0.7}
    for name, changes, household in (
        ("efficacy 0.2", {"efficacy": 0.2}, 0),
        ("efficacy 0.5", {"efficacy": 0.5}, 0),
        ("efficacy 0.9", {"efficacy": 0.9}, 0),
        ("few controls", {"efficacy": 0.4, "budget": 500, "utility_share": 0.93}, 0),
        ("rare failures", {"efficacy": 0.8, **rare}, 0),
        ("clusters of 4", even, 4),
        ("clusters of 50", even, 50),
        ("clusters of 100", {"efficacy": 0.4, **even}, 100),
    ):
        trial = replace(DESIGNED, **changes)
        world = partial(individuals, trial.prior.alpha, trial.prior.beta, household=household)
        clusters = {"cluster_size": household, "icc": icc_of(trial, world())} if household else {}
        size = frontier(trial, 2, **clusters).marks["this design"].sample_size
        trial = replace(trial, size=size, budget=round(trial.budget * size / PEOPLE))
        name += f" ({size:,} people, {trial.budget:g} places, icc {clusters.get('icc', 0):.3f})"
        yield Study(name, trial, world(size), trial.efficacy, **clusters)


def icc_of(trial: OverTimeTrial, world: World) -> float:
    """The correlation in a cluster of untreated outcomes less predictions, over 200 pilot terms."""
    planner, rng = TrialPlanner(trial, one_chance=True), np.random.default_rng(0)
    products, squares = [], []
    for _ in range(200):
        enrolled = run_term(planner, cohort := world(rng), 0, rng)[0].enrolled
        errors = np.array([cohort.fails[int(entry.id)] - entry.prediction for entry in enrolled])
        own = np.array([int(entry.cluster) for entry in enrolled])
        products.extend(np.outer(errors, errors)[np.triu(own[:, None] == own, 1)])
        squares.extend(errors**2)
    return float(np.mean(products) / np.mean(squares))


def time_solvers() -> None:
    """Print the CPU time of each solver at 365 steps, once its libraries are loaded."""
    compile_passes()
    solve(DESIGNED, "cvxpy")
    for prior, budget in ((BetaPrior(0.5, 20), 0.1), (BetaPrior(0.028, 0.35), 0.05)):
        seconds = {}
        for solver, repeats in (("prices", 9), ("cvxpy", 1)):
            times = []
            for _ in range(repeats):
                began = time.process_time()
                trial = OverTimeTrial(prior=prior, horizon=365, budget=budget, efficacy=0.3)
                assert solve(trial, solver).status == "optimal"
                times.append(time.process_time() - began)
            seconds[solver] = min(times)
        fast, slow = seconds.values()
        print(f"{prior}: prices {fast:.3f} s, cvxpy {slow:.2f} s, {slow / fast:.0f} times")


def main() -> None:
    """Run the rows that were asked for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--terms", type=int, default=2_000)
    parser.add_argument("--only", default="", help="run the rows whose names hold this")
    parser.add_argument("--records", metavar="PANEL")
    parser.add_argument("--cohorts", nargs=2, metavar=("PAST", "PRESENT"))
    parser.add_argument("--power", action="store_true")
    parser.add_argument("--speed", action="store_true")
    args = parser.parse_args()
    if args.speed:
        time_solvers()
        return
    for study in sized_studies() if args.power else (Study(*row) for row in designs(args)):
        if args.only in study.name:
            print(study.summary([study.term(number) for number in range(args.terms)]), flush=True)


if __name__ == "__main__":
    main()
