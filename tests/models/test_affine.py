import numpy as np
import pytest

from forestall.models import Affine, InputError, concatenate
from forestall.models.language.affine import Block

BLOCK = Block("x", 4, labels=("a", "b", "c", "d"))
X = Affine.of(BLOCK)
W = np.array([1.0, -2.0, 0.5, 3.0])


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: 2 * x + 1,
        lambda x: W * x - x / 4,
        lambda x: 3 - x[1:] + x[:-1],
        lambda x: W @ x + x @ W,
        lambda x: np.outer(W[:2], W) @ x,
        lambda x: x.cumsum() - x.sum(),
        lambda x: x[W > 0] * 2,
        lambda x: sum(x[i] for i in range(3)) * W,
        lambda x: -x[-1] + W,
        lambda x: np.diff(x) + np.sum(x) + np.mean(x),
        lambda x: np.concatenate([np.cumsum(x), [1.0]]) + np.dot(W, x),
    ],
)
def test_it_computes_what_numpy_does(formula):
    point = np.random.default_rng(0).normal(size=4)
    assert formula(X).value({BLOCK: point}) == pytest.approx(np.atleast_1d(formula(point)))


def test_labels_follow_their_entries():
    assert (2 * X[1:] + 1).labels == ("b", "c", "d")
    assert X.at("d", "a").value({BLOCK: W}).tolist() == [3, 1]
    assert concatenate([X[:2], X[3]]).differences().labels[:2] == ("a - b", "a - d")


@pytest.mark.parametrize(
    ("relation", "excess"), [(X <= 1, W - 1), (X >= 1, 1 - W), (W >= X, 0 * W)]
)
def test_a_relation_holds_where_its_excess_is_not_positive(relation, excess):
    assert relation.excess.value({BLOCK: W}) == pytest.approx(excess)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: X * X, "not affine"),
        (lambda: 0 <= X <= 1, "neither true nor false"),
        (lambda: X < 1, "Write <="),
        (lambda: abs(X), "yield x <= a"),
        (lambda: np.clip(X, 0, 1), "numpy.clip is not"),
        (lambda: X + [1, 2], "4 entries with 2"),  # noqa: RUF005
        (lambda: X / 0, "divided by zero"),
        (lambda: X.at("e"), "unknown step or group"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
