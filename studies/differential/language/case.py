"""One drawn instance, and its optimum: the best of a linear program for each set of choices."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import highspy
import numpy as np
from numpy.random import Generator

from ....base.arrays import Floats
from ....models.language.constraint import Rule
from ....models.over_time.problem import OverTimeAllocation
from ..case import FEASIBILITY, Score, Undecided
from . import settings
from .formulas import BINARIES, Formula, Formulas
from .kits import Chosen, Line, OnTheView, Plain, Program, Reader, as_line, height

_MOST_COMBINATIONS = 96
_MOST_TANGENTS = 200  # rounds of them, for one combination
_ON_THE_CURVE, _NEAR_THE_CURVE = 1e-9, 1e-8
_STEADY = 2e-6  # the most that the gain may fall between those two


@dataclass(frozen=True)
class DrawnRule:
    """A relation whose entries are in this `unit`. With a `penalty` it is soft."""

    relation: Formula
    unit: float
    penalty: float | None


@dataclass(frozen=True, repr=False)
class LanguageCase:
    """A `setting` under some `rules`, in which `gain` is to be as large as can be."""

    setting: settings.Setting
    rules: Sequence[DrawnRule]
    gain: Formula
    features: frozenset[str]

    resolution = 1e-7  # the objective is of order 1

    @cached_property
    def problem(self) -> Any:
        """The problem to give to `solve`. Each rule makes its own variables."""

        def kit(view: Any) -> OnTheView:
            made: dict[str, Any] = {}

            def read(name: str) -> Any:
                if name not in made and name in ("on", "level"):
                    is_binary = name == "on"
                    made[name] = (
                        view.binary(name, BINARIES)
                        if is_binary
                        else view.variable(name, (), lower=0, upper=2)
                    )
                return made[name] if name in made else self.setting.on_view[name](view)

            return OnTheView(read)

        def constraint(number: int, rule: DrawnRule) -> Rule:
            return Rule(
                lambda view: rule.relation.on(kit(view)),
                name=f"rule {number}",
                penalty=rule.penalty,
            )

        return replace(
            self.setting.problem,
            constraints=[constraint(*numbered) for numbered in enumerate(self.rules, 1)],
            objective=lambda view: self._sign * self.gain.on(kit(view)),
        )

    def __repr__(self) -> str:
        rules = (f"{rule.relation.text}, penalty {rule.penalty}" for rule in self.rules)
        return "\n".join([repr(self.setting.problem), *rules, f"gain {self.gain.text}"])

    def score(self, result: Any) -> Score:
        """Evaluate the decision in a result, on plain numbers."""
        made = {name: _in_order(result.variables, name) for name in ("on", "level")}
        return self._score(self.setting.decision_in(result), made)

    def optimum(self) -> float | None:
        """The best objective over every combination of choices, or None if none is feasible."""
        best = -np.inf
        for choices in product(*map(range, self.options)):
            program, gain, x, made = self._written(iter(choices))
            if (point := _solved(program, gain, beating=best)) is None:
                continue
            at = np.vectorize(lambda line, point=point: as_line(line).at(point), otypes=[float])
            score = self._score(at(x), {name: iter([*map(at, own)]) for name, own in made.items()})
            if score.broken:
                raise Undecided(f"its own decision breaks {score.broken}.")
            best = max(best, self._sign * score.objective)
        return self._sign * best if best > -np.inf else None

    @cached_property
    def options(self) -> list[int]:
        """How many ways each choice can go."""
        options: list[int] = []
        self._written(iter(()), options)
        return options

    @property
    def _sign(self) -> int:
        return 1 if isinstance(self.setting.problem, OverTimeAllocation) else -1

    def _score(self, x: Floats, made: Mapping[str, Iterator[Any]]) -> Score:
        amounts, own_rules = self.setting.by_hand(x)
        readers = {
            **amounts,
            "on": lambda _: next(made["on"]),
            "level": lambda _: next(made["level"]),
        }
        broken, penalty = ["budget"] * bool(max(own_rules) > FEASIBILITY), 0.0
        for number, rule in enumerate(self.rules, 1):
            breach = np.maximum(np.asarray(rule.relation.on(Plain(readers)), dtype=float), 0)
            penalty += (rule.penalty or 0) * breach.sum()
            if rule.penalty is None and breach.max() > FEASIBILITY * rule.unit:
                broken.append(f"rule {number}")
        return Score(self._sign * float(self.gain.on(Plain(readers)) - penalty), tuple(broken))

    def _written(
        self, choices: Iterator[int], options: list[int] | None = None
    ) -> tuple[Program, Line, Any, dict[str, list[Any]]]:
        """The program for these choices, its objective, its decision, and the rules' variables."""
        program, options = Program(), [] if options is None else options
        shape, made = self.setting.typical.shape, dict[str, list[Any]](on=[], level=[])
        x = np.array(
            [program.column(*self.setting.limits) for _ in range(math.prod(shape))]
        ).reshape(shape)
        amounts, own_rules = self.setting.by_hand(x)
        program.rows += own_rules

        def binaries(kit: Chosen) -> Any:
            made["on"].append(np.array([kit.choose(2) for _ in range(BINARIES)], dtype=float))
            return made["on"][-1]

        def level(_: Chosen) -> Any:
            made["level"].append(np.array(program.column(0, 2)))
            return made["level"][-1]

        def run(formula: Formula) -> Any:
            readers = {**amounts, "on": binaries, "level": level}
            return formula.on(Chosen(readers, choices, program, options))

        penalties = as_line(0)
        for rule in self.rules:
            for breach in np.ravel(run(rule.relation)):
                over = as_line(0) if rule.penalty is None else program.column(0)
                program.rows.append(as_line(breach) / rule.unit - over)
                penalties += over * ((rule.penalty or 0) * rule.unit)
        return program, as_line(run(self.gain)) - penalties, x, made


def draw(rng: Generator) -> LanguageCase:
    """A random instance with few enough choices to try them all."""
    setting = settings.over_time(rng) if rng.random() < 0.7 else settings.targeting(rng)
    amounts = setting.by_hand(setting.typical)[0]
    variables: dict[str, Reader] = {
        "on": lambda _: np.ones(BINARIES),
        "level": lambda _: np.array(0.7),
    }
    numbers = Plain({**amounts, **variables})
    sizes = {name: float(f"{np.max(numbers.read(name)) or 1:.2g}") for name in amounts}
    convex = {name: sizes.pop(name) for name in setting.convex}
    while True:
        formulas = Formulas(rng, numbers, sizes, convex)
        rules = [_rule(rng, formulas) for _ in range(rng.integers(1, 4))]
        gain = _gain(rng, formulas, sizes.get("benefit"))
        features = {setting.kind, *formulas.features}
        features |= {"hard" if rule.penalty is None else "soft" for rule in rules}
        case = LanguageCase(setting, rules, gain, frozenset(features))
        # Fewer choices are far more likely to be drawn, and say less.
        combinations = math.prod(case.options)
        if combinations <= _MOST_COMBINATIONS and (combinations > 4 or rng.random() < 0.3):
            return case


def _rule(rng: Generator, formulas: Formulas) -> DrawnRule:
    unit = 10.0 ** int(rng.choice([0, 0, -3, 4]))
    penalty = round(rng.uniform(0.05, 2), 2) / unit if rng.random() < 0.35 else None
    return DrawnRule(formulas.relation(int(rng.choice([0, 1, 1, 2, 3])), unit), unit, penalty)


def _gain(rng: Generator, formulas: Formulas, benefit: float | None) -> Formula:
    """Benefit or less variance, and sometimes a curve or a piecewise term besides."""
    if benefit is None:
        parts = [formulas.worst_variance()]
    else:
        parts = [
            Formula(
                f"np.sum(benefit) / {benefit}", lambda kit: np.sum(kit.read("benefit")) / benefit
            )
        ]
    if rng.random() < 0.3:
        parts.append(formulas.concave())
    if rng.random() < 0.3:
        weight = round(rng.uniform(-0.6, 0.6), 2)
        term = formulas.expression(int(rng.integers(1, 3)))
        parts.append(term.then(f"{weight} * np.sum({{}})", lambda _, x: weight * np.sum(x)))
    text = " + ".join(part.text for part in parts)
    return Formula(text, lambda kit: sum(part.on(kit) for part in parts))


def _in_order(variables: Mapping[str, Floats], name: str) -> Iterator[Any]:
    """The values of "on", "on 2" and so on, which the rules made in that order."""
    return (np.asarray(value) for own, value in variables.items() if own.split()[0] == name)


def _solved(program: Program, gain: Line, beating: float) -> Floats | None:
    """The best point, if one beats that gain. Tangents are added until each power is met."""
    solver = highspy.Highs()
    solver.setOptionValue("output_flag", False)
    solver.setOptionValue("presolve", "off")
    solver.setOptionValue("primal_feasibility_tolerance", 1e-10)
    solver.setOptionValue("dual_feasibility_tolerance", 1e-10)
    for column, limits in enumerate(program.limits):
        solver.addCol(-gain.weights.get(column, 0.0), *limits, 0, [], [])
    rows, gain_nearby = program.rows, -np.inf
    for _ in range(_MOST_TANGENTS):
        for row in rows:
            terms = {column: w for column, w in row.weights.items() if column is not None and w}
            limit = -row.weights.get(None, 0.0)
            solver.addRow(-np.inf, limit, len(terms), list(terms), list(terms.values()))
        solver.run()
        if solver.getModelStatus() == highspy.HighsModelStatus.kUnknown:  # from a stale basis
            solver.clearSolver()
            solver.run()
        if (status := solver.getModelStatus()) == highspy.HighsModelStatus.kInfeasible:
            return None
        if status != highspy.HighsModelStatus.kOptimal:
            raise Undecided(f"HiGHS ended with {status}.")
        point = np.array(solver.getSolution().col_value)
        if gain.at(point) <= beating:
            return None
        tangents = (_tangent(*power, point) for power in program.powers)
        rows = [row for row in tangents if row.at(point) > _ON_THE_CURVE]
        if all(row.at(point) <= _NEAR_THE_CURVE for row in rows):
            gain_nearby = max(gain_nearby, gain.at(point))
        if not rows:
            if gain_nearby - gain.at(point) > _STEADY:  # as where a sum of squares must be 0
                raise Undecided("its optimum turns on how closely a curve is met.")
            return point
    raise Undecided("its tangents did not meet the curve.")


def _tangent(column: Line, base: Line, exponent: float, point: Floats) -> Line:
    """What is at most 0 where a column lies on the useful side of its power's tangent."""
    x = base.at(point)
    slope = exponent * x ** (exponent - 1) if exponent else 1 / x
    above_the_tangent: Line = column - (base - x) * slope - height(x, exponent)
    return above_the_tangent if 0 <= exponent < 1 else -above_the_tangent
