"""An expression computes what NumPy does, both as rows and on plain numbers."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from forestall.models import Expression, InputError, concatenate, either, implies
from forestall.models.language.functions import true_value
from forestall.models.language.view import View

W = np.array([1.0, -2.0, 0.5, 3.0])
M = np.arange(12.0).reshape(3, 4) - 5

ON_A_VECTOR = [
    *("2 * x + 1", "W * x - x / 4", "3 - x[1:] + x[:-1]", "+x", "x[W > 0] * 2", "-x[-1] + W"),
    *("W @ x + x @ W", "M @ x", "x @ M.T", "x.dot(W)", "np.dot(M, x)", "np.matmul(M, x)"),
    *("x.cumsum() - x.sum()", "sum(x[i] for i in range(3)) * W", "sum(x)", "x[[2, 2, 0]]"),
    *(
        "np.diff(x) + np.sum(x) + np.mean(x)",
        "np.diff(x, 2)",
        "np.diff(x, prepend=3)",
        "np.add.reduce(x)",
        "np.ptp(x)",
    ),
    *("np.concatenate([np.cumsum(x), [1.0]])", "np.append(x, 3)", "np.hstack([0, x[:-1]])"),
    *("np.stack([x, 2 * x], axis=1)", "np.stack([x[0], x.sum()])", "np.vstack([x, W])"),
    *("np.roll(x, 1)", "np.flip(x)", "np.tile(x, (2, 1))", "np.repeat(x, 2)", "np.delete(x, 1)"),
    *("x[:, None] - x", "np.subtract.outer(x, W)", "np.outer(W, x)", "M * x", "x.reshape(2, 2)"),
    *("np.where(W > 0, x, 7)", "np.where(W > 0, 7, x)", "np.average(x, weights=abs(W))"),
    *("abs(x)", "np.abs(x - 1).sum()", "x.max()", "np.min(x)", "np.maximum(x, W)", "np.amax(x)"),
    *("np.minimum(1, x)", "np.clip(x, 0.6, 1.2)", "x.clip(max=1)", "np.maximum.reduce(x)"),
    *("np.minimum(x, [1, np.inf, np.inf, 0])", "abs(abs(x - 1) - x.max())", "abs(x * (W > 0))"),
    *("np.log(x)", "np.log1p(x)", "np.log2(x)", "np.log10(x)", "np.sqrt(x)", "np.square(x - 1)"),
    *("x ** 1.5", "x ** 1", "x ** 0", "np.power(x, -2)", "W / x", "np.reciprocal(x)"),
    "np.lib.stride_tricks.sliding_window_view(x, 3).sum(axis=1)",
]
ON_A_TABLE = [
    *("x[:, 0]", "x[1]", "x[1, 2]", "x[1:, ::2]", "x[M > 0]", "x[[0, 2], [1, 3]]", "x[..., None]"),
    *("x.sum(axis=0)", "x.sum(1)", "x.sum()", "x.mean(axis=-1)", "x - x.mean(1, keepdims=True)"),
    *("x.max(axis=0)", "np.min(x, axis=1)", "x.cumsum(axis=0)", "x.cumsum(1)", "x.cumsum()"),
    *("np.diff(x, axis=0)", "np.diff(x)", "x.T", "x.reshape(2, -1)", "x.reshape((6, 2)).T.ravel()"),
    *("x * W", "x + M", "x @ W", "W[:3] @ x", "M.T @ x", "x @ M.T", "sum(x)", "x[:0].sum(axis=0)"),
    *("np.concatenate([x, M], axis=1)", "np.vstack([x, W])", "np.hstack([x, x])", "np.diagonal(x)"),
    *("np.stack([x, -x]).max(axis=(0, 2))", "np.average(x, axis=1, weights=abs(W))", "abs(x - 1)"),
]


def made(shape, *, on_numbers=False):
    """A variable, a value for it, and a function that gives an expression's entries there."""
    view = View()
    x = view.variable("x", shape)
    point = np.random.default_rng(0).uniform(0.2, 2, x.shape)
    values = {view.record.variables[0]: point.ravel()}
    if on_numbers:
        x = view.on_numbers(values).for_one_constraint(()).variable("x", shape)
    return x, point, lambda flat: true_value(getattr(flat, "affine", flat), dict(values))


@pytest.mark.parametrize("on_numbers", [False, True])
@pytest.mark.parametrize(
    ("formula", "shape"),
    [
        *((f, list("abcd")) for f in ON_A_VECTOR),
        *((f, (range(3), list("abcd"))) for f in ON_A_TABLE),
    ],
)
def test_it_computes_what_numpy_does(formula, shape, on_numbers):
    x, point, entries = made(shape, on_numbers=on_numbers)
    got, right = (eval(formula, globals() | {"x": given}) for given in (x, point))
    assert got.shape == np.shape(right)
    assert entries(got) == pytest.approx(np.ravel(right))
    assert str(got) and got._repr_latex_()


@pytest.mark.parametrize(
    ("formula", "plain"),
    [
        ("x <= 1", None),
        ("W >= x", None),
        ("1 <= x.sum() / 4", None),
        ("(x <= 0.5) | (x >= 1)", None),
        ("(x >= 0.25) & (x <= 1)", None),
        ("(x >= 1).any()", None),
        ("np.all(x >= 1)", None),
        ("(x[:, None] >= W).all(axis=1)", None),
        ("(x <= 1)[1:]", None),
        ("either(*(x >= 1.3))", "(x >= 1.3).any()"),
        ("either(x <= 0.25, [x >= 0.5, x <= 1], x[0] == 9)", "(x <= 0.25) | (x >= 0.5) & (x <= 1)"),
        ("either(x <= [0, np.inf, 0, 0], W > 2)", "np.array([False, True, False, True])"),
        ("implies([1, 0, 1, 0], x >= 1)", "(x >= 1) | (np.arange(4) % 2 == 1)"),
    ],
)
def test_a_relation_holds_where_numpy_says_so(formula, plain):
    x, point, entries = made(4)
    relation = eval(formula, {"either": either, "implies": implies, **globals(), "x": x})
    right = eval(plain or formula, globals() | {"x": point})
    assert relation.shape == np.shape(right)
    assert (entries(relation.excess) <= 0).tolist() == np.ravel(right).tolist()


def test_a_binary_may_multiply_an_expression():
    view = View()
    x, on = view.variable("x", 4), view.binary("on", 4)
    values = dict(zip(view.record.variables, [W, np.array([1.0, 0, 0, 1])], strict=True))
    assert true_value(((2 + 3 * on) * x).affine, values).tolist() == [5, -4, 1, 15]
    assert true_value((x @ (1 - on)).affine, values).tolist() == [-1.5]


def test_a_sparse_matrix_goes_on_the_right():
    x, point, entries = made(4)
    assert entries(x @ sparse.csr_array(M.T)) == pytest.approx(M @ point)


def test_labels_follow_their_entries():
    x, point, entries = made(list("abcd"))
    assert (2 * x[1:] + 1).labels == ("b", "c", "d")
    assert entries(x.at("d", "a")).tolist() == [point[3], point[0]]
    assert x["c"].labels == ("c",)
    assert concatenate([x[:2], x[3]]).differences().labels[:2] == ("a - b", "a - d")
    table = made((range(1, 4), ["n", "s"]))[0]
    assert table.T.labels[:2] == ("n,1", "n,2")
    assert table.sum(axis=0).labels == table[2].labels == ("n", "s")
    assert table[1:2].labels == table.ravel()[2:4].labels == ("2,n", "2,s")


CAPS = pd.Series({"c": 3.0, "a": 1.0, "d": 4.0, "b": 2.0})


@pytest.mark.parametrize(
    "formula",
    [
        *("x + CAPS", "CAPS - x", "CAPS * x", "x / CAPS", "x @ CAPS", "np.maximum(CAPS / 3, x)"),
        *("x - CAPS * x.sum()", "CAPS * x.sum() - x", "x[CAPS > 2]", "np.where(CAPS > 2, x, 0)"),
        *("x[:, None] * np.ones(4) + CAPS", "np.average(x, weights=CAPS)"),
    ],
)
def test_a_series_is_matched_by_label(formula):
    x, point, entries = made(list("abcd"))
    in_order = CAPS.sort_index().to_numpy()
    if "None" in formula:  # a table whose rows carry the labels
        in_order = in_order[:, None]
    right = eval(formula, globals() | {"x": point, "CAPS": in_order})
    assert entries(eval(formula, globals() | {"x": x})) == pytest.approx(np.ravel(right))


@pytest.mark.parametrize("compare", [lambda x: x <= CAPS, lambda x: x <= dict(CAPS)])
def test_a_series_on_the_left_and_a_dict_are_matched_too(compare):
    x, point, entries = made(list("abcd"))
    assert entries(compare(x).excess) == pytest.approx(point - [1, 2, 3, 4])


def test_a_frame_is_matched_on_both_axes():
    x, point, entries = made((range(1, 3), ["n", "s"]))
    frame = pd.DataFrame([[4, 3], [2, 1]], index=[2, 1], columns=["s", "n"])
    for given in (frame, frame.stack()):
        assert entries(given - x) == pytest.approx([1, 2, 3, 4] - point.ravel())


def test_variables_with_the_same_labels_in_another_order_are_matched():
    view = View()
    x, y = view.variable("x", ["a", "b"]), view.variable("y", ["b", "a"])
    assert str(x <= y) == "x[a] <= y[a]\nx[b] <= y[b]"
    assert str(x <= x[::-1]) == "x[a] <= x[b]\nx[b] <= x[a]"


@pytest.mark.parametrize(
    ("slip", "advice"),
    [
        ("1 if x[0] else 0", r"x\[a\] has no value until"),
        ("x[0] or x[1]", "either"),
        ("not x", "has no value until"),
        ("any(x)", "has no value until"),
        ("(x <= 1) or (x >= 2)", r"For `a or b`, write either\(a, b\)"),
        ("(x <= 1) and (x >= 0)", "yield each apart"),
        ("0 <= x <= 1", "yield each apart"),
        ("not (x <= 1)", "neither true nor false"),
        ("any(x <= 1)", r"a\.any\(\)"),
        ("all(v <= 1 for v in x)", r"a\.all\(\)"),
        ("x[0] in [1, 2]", "neither true nor false"),
        ("1 in x", r"\(x == value\)\.any\(\)"),
        ("x < 1", "Write <="),
        ("W > x", "Write <="),
        ("x != 1", r"abs\(a - b\) >= gap"),
        ("W != x", r"abs\(a - b\) >= gap"),
        ("max(x)", r"x\.max\(\)"),
        ("min(x[0], 3)", "np.minimum"),
        ("sorted(x)", "sorted"),
        ("sum(x <= 1)", "Make a binary"),
        ("np.sum(x <= 1)", "Make a binary"),
        ("x * (x <= 1)", "Make a binary"),
        ("x[x <= 1]", "Make a binary"),
        ("np.where(x <= 1, x, 0)", "Make a binary"),
        ("np.where(x, x, 0)", "np.where cannot test"),
        ("(x <= 1) == (x >= 2)", "cannot be compared"),
        ("~(x <= 1)", "no opposite"),
        ("x <= 1 | x >= 2", "Bracket each comparison"),
        ("float(x[0])", "plain number"),
        ("__import__('math').log(x[0])", "np.log"),
        ("round(x[0])", "whole variable"),
        ("np.floor(x)", "whole variable"),
        ("x // 2", "whole variable"),
        ("x * x", r"x\[a\] \* x\[a\] is a product of two decisions"),
        ("x[0] / x.sum()", "Multiply through"),
        ("x / 0", "divided by zero"),
        ("2 ** x", "np.log"),
        ("np.exp(x)", "np.log"),
        ("np.std(x)", "numpy.std cannot be applied"),
        ("np.sin(x)", "numpy.sin cannot be applied"),
        ("np.sum(x, where=W > 0)", "unexpected keyword argument 'where'"),
        ("np.max([x[0], x[1]])", "np.stack"),
        ("np.array([x[0], 1])", "np.stack"),
        ("CAPS @ x", "write x @ w"),
        ("np.zeros(4).__iadd__(x)", r"a = a \+ x"),
        ("x.__setitem__(0, 1)", "cannot be changed"),
        ("x + [1, 2]", "4 entries with 2"),
        ("x[:, None] + x[:2, None]", "4 by 1 entries with 2 by 1"),
        ("x.diff(-1)", "n of diff must be at least 0"),
        ("(x <= 1).soft(2)", r"Rule\(function\)\.soft"),
        ("View().variable('y', lower=None)", "leave it out"),
        ("np.average(np.stack([x, x]), weights=W)", "a weight for each entry"),
        ("x[4]", "count from 0"),
        ("x.at('e')", "unknown step or group"),
        ("x.sum(axis=1)", "no axis 1"),
        ("x <= None", "not None"),
        ("x <= '5'", "not '5'"),
        ("x <= CAPS[:3]", r"lacks \['b'\]"),
        ("x.at('a') <= CAPS", "has the unknown"),
        ("x <= CAPS.rename(str.upper)", "matched by label"),
        ("View().variable('y', 4) <= CAPS", "no labels to match"),
        ("View().variable('y', 4) @ CAPS", "no labels to match"),
        ("View().variable('y', 4) <= CAPS * x.sum()", "no labels to match"),
        ("either(x <= 1)", r"relation\.any\(\)"),
        ("either(x, x <= 1)", "must yield comparisons"),
        ("implies(x >= 1, x <= 2)", "is a relation"),
        ("implies(x, x <= 2)", "may not be 0 or 1"),
        ("implies(2 * View().binary('on'), x <= 2)", "may not be 0 or 1"),
    ],
)
def test_a_slip_is_refused_with_what_to_write(slip, advice):
    x = made(list("abcd"))[0]
    with pytest.raises(InputError, match=advice):
        eval(slip, globals() | {"x": x})


def test_plain_values_become_expressions():
    assert Expression.of([[1, 2], [3, 4]]).sum(axis=0).affine.constant.tolist() == [4, 6]
