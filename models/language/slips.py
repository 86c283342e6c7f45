"""What Python lets one write on an expression or a relation, but that would be another model.

Each is refused with what to write instead.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ...base.errors import InputError
from ...base.labels import Labelled, is_pandas


def refusing(advice: str) -> Callable[..., NoReturn]:
    """A method that always raises, and names the expression that it was called on."""

    def refuse(self: Any, *_: Any, **__: Any) -> NoReturn:
        raise InputError(advice.format(self.brief))

    return refuse


STRICT = (
    "{} is compared by < or >, which a solver cannot honour. Write <= or >=. Python's max, min and"
    " sorted compare in that way too: write x.max(), x.min(), np.maximum(a, b) or np.minimum(a, b)."
)
UNEQUAL = (
    "{} is compared by !=, which a solver cannot honour. Say by how much the two must differ:"
    " abs(a - b) >= gap."
)
WHOLE = (
    "{} cannot be rounded or divided with a remainder. Make a whole variable, n ="
    ' view.variable("n", integer=True), and tie it to the expression: n <= x, n >= x - 1.'
)
TABLE = (
    "{} is a table, so one index, len, a loop or diff() could mean its rows or its entries. Say"
    " which: x[0, :], x.shape or x.diff(axis=0) for the table, or x.ravel() for one long vector."
)


def names_every_axis(index: Any) -> bool:
    """Whether an index can only be meant for a table, and not for one long vector."""
    return index is None or index is ... or isinstance(index, tuple) or np.ndim(index) > 1


class PlainTable(np.ndarray[Any, Any]):
    """Plain numbers in the shape of a table from `view.by`, which refuse what that table does."""

    __pandas_priority__ = __array_priority__ = Labelled.__pandas_priority__
    brief = "an array of sizes or baseline failures"

    def __getitem__(self, index: Any) -> Any:
        if self.ndim > 1 and not names_every_axis(index):
            raise InputError(TABLE.format(self.brief))
        return np.asarray(self)[index]

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        def plain(value: Any) -> Any:
            return np.asarray(value) if isinstance(value, PlainTable) else value

        if any(map(is_pandas, inputs)):
            raise InputError(
                f"{self.brief} has no labels to match a Series or a DataFrame with. Combine each"
                " with the expression, or match by position with .to_numpy()."
            )
        if (
            ufunc is np.matmul
            and self.ndim > 1
            and all(np.shape(value) == self.shape for value in inputs)
        ):
            raise InputError("for the sum of the products of two tables, write (a * b).sum().")
        if "out" in options:
            options["out"] = tuple(map(plain, options["out"]))
        result = getattr(ufunc, method)(*map(plain, inputs), **options)
        is_a_table = isinstance(result, np.ndarray) and result.ndim > 1
        return result.view(PlainTable) if is_a_table else result


class NotANumber:
    """An expression's refusals."""

    __bool__ = refusing(
        "{} has no value until the problem is solved, so if, and, or, not, any and all cannot test"
        " it. For a rule that depends on it, write either(x <= 0, rule) or implies(binary, rule)."
    )
    __float__ = __int__ = __index__ = __complex__ = refusing(
        "{} has no value until the problem is solved, so it cannot serve as a plain number. In"
        " place of the math module, write np.log(x) or np.sqrt(x)."
    )
    __array__ = refusing(
        "{} cannot go into a NumPy array or a pandas object. Join expressions with np.stack([a, b])"
        " before any other function. With a Series, a DataFrame or a sparse matrix, write x @ w."
    )
    __contains__ = refusing("`in` cannot look for a value in {}. Write (x == value).any().")
    __setitem__ = refusing(
        "{} cannot be changed. To fix an entry, yield x[0] == value. To build a new expression,"
        " write np.where(mask, a, b) or np.concatenate([a, b])."
    )
    __lt__ = __gt__ = refusing(STRICT)
    __ne__ = refusing(UNEQUAL)
    __round__ = __floor__ = __ceil__ = __trunc__ = refusing(WHOLE)
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = refusing(WHOLE)
    __rpow__ = refusing("{} cannot be an exponent. For exp(x) <= y, write x <= np.log(y).")
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __invert__ = refusing(
        "&, | and ~ are for relations, and {} is an expression. Bracket each comparison, as in"
        " (x <= 1) | (y <= 1). For the opposite of a binary, write 1 - on."
    )


class NotATruth:
    """A relation's refusals."""

    __bool__ = refusing(
        "{} is neither true nor false until the problem is solved. For `a or b`, write"
        " either(a, b). For `a and b` or low <= x <= high, yield each apart. For `if a: yield b`,"
        " write either(opposite of a, b) or implies(binary, b). For any and all, write a.any() and"
        " a.all()."
    )
    soft = refusing(
        "{} is a relation, and only a whole constraint can be soft. Yield it from a function of its"
        " own, and write Rule(function).soft(penalty)."
    )
    __invert__ = refusing("{} has no opposite that a solver can honour. Turn <= into >= yourself.")
    __array__ = __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __xor__ = refusing(
        "{} is a relation, which cannot be counted, multiplied or used as a mask. Make a binary for"
        " each entry, yield implies(binary, relation), and use the binaries."
    )
    __le__ = __ge__ = __lt__ = __gt__ = __eq__ = __ne__ = refusing(
        "{} is a relation, which cannot be compared. Yield each comparison apart, or write"
        " implies(binary, relation)."
    )
