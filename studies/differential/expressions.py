"""Users' constraints drawn at random, which build on and reuse their own expressions.

Each operation is stated twice: as a user would write it on a view, and as a dense matrix. The
matrices give a second model the same rows without any of the product's algebra.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from ...base.arrays import Floats


@dataclass(frozen=True)
class Operation:
    """`x<n> = text`, where `apply` takes the earlier expressions numbered `operands`."""

    text: str
    operands: tuple[int, ...]
    apply: Callable[..., Any]


@dataclass(frozen=True)
class DrawnRelation:
    """The expression numbered `expression`, set against `limit`.

    It says that `matrix @ inputs` is "<=", ">=" or "==" `limit`, where `inputs` are the rule's
    sources end to end.
    """

    expression: int
    matrix: Floats
    sense: str
    limit: Floats


@dataclass(frozen=True)
class RandomRule:
    """A few operations on named vectors of the decision, and comparisons of their results."""

    sources: tuple[str, ...]
    operations: tuple[Operation, ...]
    comparisons: tuple[DrawnRelation, ...]

    def relations(self, read: Callable[[str], Any]) -> Iterator[Any]:
        """Yield what a user's constraint would, where `read(source)` is a vector of the view.

        Each comparison is yielded as soon as its expression exists, so later operations reuse
        expressions that the product has already turned into rows.
        """
        expressions = [read(source) for source in self.sources]
        for comparison in self.comparisons:
            while len(expressions) <= comparison.expression:
                operation = self.operations[len(expressions) - len(self.sources)]
                expressions.append(operation.apply(*(expressions[n] for n in operation.operands)))
            expression, limit = expressions[comparison.expression], comparison.limit
            if comparison.sense == "<=":
                yield expression <= limit
            elif comparison.sense == ">=":
                yield expression >= limit
            else:
                yield expression == limit

    def __repr__(self) -> str:
        right_sides = [*self.sources, *(operation.text for operation in self.operations)]
        lines = [f"x{number} = {text}" for number, text in enumerate(right_sides)]
        lines += [f"x{c.expression} {c.sense} {c.limit.tolist()}" for c in self.comparisons]
        return "; ".join(lines)


def random_rule(rng: Generator, sources: Mapping[str, Floats]) -> RandomRule:
    """Draw a rule that one given decision keeps, narrowly, so that it is likely to bind.

    Args:
        rng: The source of randomness.
        sources: By name, the vectors that the rule may read, with their values at that decision.
            They may be in different units.
    """
    point = np.concatenate(list(sources.values()))
    ends = np.cumsum([len(values) for values in sources.values()])
    matrices = np.split(np.eye(len(point)), ends[:-1])
    # The size of each input, so that sums weigh vectors in different units evenly.
    sizes = np.concatenate([np.full(len(v), np.abs(v).max() or 1.0) for v in sources.values()])

    operations = []
    for _ in range(rng.integers(1, 6)):
        operation, matrix = _operation(rng, matrices, sizes)
        operations.append(operation)
        matrices.append(matrix)

    compared = {len(matrices) - 1, *rng.integers(len(matrices), size=rng.integers(2)).tolist()}
    comparisons = []
    for number in sorted(compared):
        matrix = matrices[number]
        value, size = matrix @ point, np.abs(matrix) @ sizes
        for sense in _senses(rng, len(matrix)):
            direction = {"<=": 1, ">=": -1, "==": 0}[sense]
            room = rng.uniform(0.002, 0.1, len(matrix)) * size
            comparisons.append(DrawnRelation(number, matrix, sense, value + direction * room))
    return RandomRule(tuple(sources), tuple(operations), tuple(comparisons))


def _senses(rng: Generator, length: int) -> tuple[str, ...]:
    """A cap, a floor, a band in either order or, on a single entry, an equality."""
    choices: list[tuple[str, ...]] = [("<=",), (">=",), (">=", "<="), ("<=", ">=")]
    if length == 1:
        choices.append(("==",))
    return choices[rng.integers(len(choices))]


def _operation(rng: Generator, matrices: list[Floats], sizes: Floats) -> tuple[Operation, Floats]:
    """A random operation on the expressions so far, and the matrix of its result."""
    first = len(matrices) - 1 if rng.random() < 0.5 else int(rng.integers(len(matrices)))
    matrix = matrices[first]
    if rng.random() < 0.7:
        text, apply, left = _unary(rng, len(matrix))
        return Operation(text.format(f"x{first}"), (first,), apply), left @ matrix

    partners = [n for n, other in enumerate(matrices) if len(other) in (1, len(matrix))]
    second = int(rng.choice(partners))
    other = matrices[second]
    own_size, other_size = ((np.abs(m) @ sizes).max() or 1.0 for m in (matrix, other))
    weight = float(f"{rng.uniform(0.2, 0.8) * own_size / other_size:.3g}")
    choices: list[tuple[str, Callable[..., Any], Floats]] = [
        (f"x{first} + {weight} * x{second}", lambda x, y: x + weight * y, matrix + weight * other),
        (f"x{first} - x{second} * {weight}", lambda x, y: x - y * weight, matrix - weight * other),
        (
            f"np.concatenate([x{first}, x{second}])",
            lambda x, y: np.concatenate([x, y]),
            np.vstack([matrix, other]),
        ),
    ]
    text, apply, result = choices[rng.integers(len(choices))]
    return Operation(text, (first, second), apply), result


def _unary(rng: Generator, length: int) -> tuple[str, Callable[..., Any], Floats]:
    """An operation on one vector: its text, its function, and the matrix that it applies."""
    identity = np.eye(length)
    weights = rng.integers(1, 6, length) * rng.choice([1.0, 1.0, 1.0, -1.0], length)
    table = rng.integers(-1, 4, (2, length)).astype(float)
    unit = 10.0 ** int(rng.integers(-6, 7))
    places = rng.integers(length, size=rng.integers(1, 4)).tolist()
    choices: list[tuple[str, Callable[..., Any], Floats]] = [
        (f"np.array({weights.tolist()}) @ {{}}", lambda x: weights @ x, weights[None]),
        (f"{{}} @ np.array({weights.tolist()})", lambda x: x @ weights, weights[None]),
        (f"np.array({table.tolist()}) @ {{}}", lambda x: table @ x, table),
        (f"{{}} * np.array({weights.tolist()})", lambda x: x * weights, np.diag(weights)),
        (f"{{}} / np.array({weights.tolist()})", lambda x: x / weights, np.diag(1 / weights)),
        (f"{unit} * {{}}", lambda x: unit * x, unit * identity),
        ("-{}", lambda x: -x, -identity),
        ("{}.sum()", lambda x: x.sum(), np.ones((1, length))),
        ("sum({})", sum, np.ones((1, length))),
        ("np.mean({})", np.mean, np.full((1, length), 1 / length)),
        ("{}.cumsum()", lambda x: x.cumsum(), np.tril(np.ones((length, length)))),
        ("{}[::-1]", lambda x: x[::-1], identity[::-1]),
        (f"{{}}[{places}]", lambda x: x[places], identity[places]),
    ]
    if length > 1:
        choices += [
            ("{}.diff()", lambda x: x.diff(), identity[1:] - identity[:-1]),
            ("{}[1:]", lambda x: x[1:], identity[1:]),
        ]
    return choices[rng.integers(len(choices))]
