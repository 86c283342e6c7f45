"""A problem's numbers as dictionaries, under the keys that users of the Pyomo model write."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ....base.arrays import Floats, Ints
from ....models.over_time.problem import OverTimeAllocation

Key = tuple[Any, ...]

_MODERATE = 1e-3, 1e4  # for totals beyond these sizes, HiGHS at its defaults returns wrong optima


class Data:
    """The sets and parameters of the MILP, on some of a problem's states.

    Attributes:
        numbers: Those states' numbers in the lattice.
        states: Their keys: the step, the labels, and any scenario and group.
        state_of: Each choice's state. With several treatments, a choice's key ends in one's name.
        choices_in_state: The other way round.
        choices_in_cell: The choices that each step, scenario, group and treatment sums over.
        parents: For each state, those that lead to it, with the part of its mass that each brings.
        leading_to: The same for the choices that lead to it, where people stay after a treatment.
        most_share: The most of each state's mass that the budget could treat.
        rank_of: Each state's rank, which goes by the key of the first state that has it.
        rank_above: For each rank but the highest in its queue, the next higher one.
        rank_below: The other way round.
        units: By the name of each total, 1, or a power of ten if it is very large or small.
        counts_failures: Whether any row reads who fails.
    """

    def __init__(self, problem: OverTimeAllocation, numbers: Ints) -> None:
        lattice, decision = problem.lattice, problem.decision
        self.numbers = numbers
        self.units = {
            block.name: _unit(np.asarray(block.scale).max()) for block in decision.tallies
        }
        self.counts_failures = decision.unprotected in problem.program.blocks

        def names_if_several(names: Sequence[str], places: Any) -> list[list[Any]]:
            return [np.array(plain_keys(names), object)[places].tolist()] if names[1:] else []

        def part_names(part: Any) -> list[list[Any]]:
            scenario, group = np.divmod(part, lattice.groups)
            return names_if_several(decision.scenarios, scenario) + names_if_several(
                decision.groups, group
            )

        labels = (plain_keys(label[numbers].tolist()) for label in lattice.labels.values())
        steps = lattice.step[numbers].tolist()
        self.states = list(zip(steps, *labels, *part_names(lattice.part[numbers]), strict=True))
        self.mass = self._by_state(lattice.mass)
        self.arrivals = self._by_state(lattice.arrivals)
        self.most_share = self._by_state(
            np.reshape(np.asarray(decision.share.scale), lattice.gains.shape).max(axis=0)
        )

        endings = [(name,) for name in plain_keys(decision.treatments)]
        endings = endings if len(endings) > 1 else [()]  # type: ignore[list-item]
        self.state_of = {(*state, *end): state for end in endings for state in self.states}
        self.choices_in_state = {s: [(*s, *end) for end in endings] for s in self.states}
        self.cost = self._by_choice(lattice.costs)
        self.gain = self._by_choice(lattice.gains)
        efficacies = lattice.efficacies.copy()
        for number, onward in lattice.onward.items():  # whose moves allow for the efficacy already
            efficacies[number, onward.stays] = 1
        self.efficacy = self._by_choice(efficacies)

        step, part, treatment = np.indices(decision.most.shape).reshape(3, -1)
        names = *part_names(part), *names_if_several(decision.treatments, treatment)
        cells = list(zip((step + 1).tolist(), *names, strict=True))
        self.choices_in_cell: dict[Key, list[Key]] = {cell: [] for cell in cells}
        for choice, place in self._by_choice(decision.tally_index).items():
            self.choices_in_cell[cells[place]].append(choice)

        def sources(transition: csr_array, end: Key) -> Iterator[tuple[Key, tuple[Key, float]]]:
            moves, mass = transition[numbers][:, numbers].tocoo(), lattice.mass[numbers]
            weights = mass[moves.row] * moves.data / mass[moves.col]
            for parent, child, weight in zip(moves.row, moves.col, weights.tolist(), strict=True):
                yield self.states[child], ((*self.states[parent], *end), weight)

        self.parents: dict[Key, list[tuple[Key, float]]] = {state: [] for state in self.states}
        for child, source in sources(lattice.transition, ()):
            self.parents[child].append(source)
        self.leading_to: dict[Key, list[tuple[Key, float]]] = {state: [] for state in self.states}
        for number, onward in lattice.onward.items():
            for child, source in sources(onward.transition, endings[number]):
                self.leading_to[child].append(source)

        queue, rank = self._by_state(lattice.queues.queue), self._by_state(lattice.queues.rank)
        ranks_in_queue: dict[int, dict[int, Key]] = defaultdict(dict)
        self.rank_of = {s: ranks_in_queue[queue[s]].setdefault(rank[s], s) for s in self.states}
        self.rank_above = {
            ranks[lower]: ranks[higher]
            for ranks in ranks_in_queue.values()
            for lower, higher in pairwise(sorted(ranks))
        }
        self.rank_below = {higher: lower for lower, higher in self.rank_above.items()}

    def _by_state(self, values: Floats | Ints) -> dict[Key, Any]:
        return dict(zip(self.states, values[self.numbers].tolist(), strict=True))

    def _by_choice(self, values: Floats | Ints) -> dict[Key, Any]:
        return dict(zip(self.state_of, values[:, self.numbers].ravel().tolist(), strict=True))


def _unit(size: float) -> float:
    return 1.0 if _MODERATE[0] < size < _MODERATE[1] else float(10 ** np.floor(np.log10(size)))


def plain_keys(names: Iterable[object]) -> list[int | str]:
    """Each name as a number, or as text that a model file can hold. Different names stay so."""
    texts = [str(name) for name in names]
    keys: dict[str, int | str] = {}
    taken: set[int | str] = set()
    for text in dict.fromkeys(texts):
        if text.isascii() and text.isdigit() and int(text) not in taken:
            keys[text] = int(text)
        else:
            keys[text] = next(n for n in numbered(plain_name(text or "none")) if n not in taken)
        taken.add(keys[text])
    return [keys[text] for text in texts]


def plain_name(name: str) -> str:
    """Only what every model file format reads as one name."""
    return re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:60] or "unnamed"


def numbered(stem: str) -> Iterator[str]:
    """The name itself, and then name_2, name_3 and so on."""
    return chain([stem], (f"{stem}_{number}" for number in count(2)))
