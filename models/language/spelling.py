"""Entries of expressions in the user's own names and units, as plain text or as LaTeX."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from ...base.report import printable
from .affine import Affine, Block
from .functions import Amount, Curve, Extreme, Function, Product

_MOST_ITEMS = 6  # a longer sum or list is cut down to its first three items and its last


class Text:
    """Spells algebra as it would be typed."""

    dots, times = "...", " * "

    def words(self, text: str) -> str:
        """A name or a label. It may come from a file, so it is kept from acting on a terminal."""
        return printable(text)

    def number(self, value: float) -> str:
        """A number, to as many digits as were likely to be typed."""
        return f"{value:.12g}" if value == np.round(value, 4) else f"{value:.6g}"

    def sign(self, sign: str) -> str:
        """One of <=, >=, ==, or, and, implies."""
        return f" {sign} "

    def indexed(self, name: str, labels: Sequence[str]) -> str:
        """A name with the labels of one entry."""
        return self.words(f"{name}[{', '.join(labels)}]" if labels else name)

    def call(self, name: str, arguments: Sequence[str]) -> str:
        """A function applied."""
        return f"{name}({', '.join(arguments)})"

    def bracketed(self, inner: str) -> str:
        """In brackets."""
        return f"({inner})"

    def power(self, base: str, exponent: float) -> str:
        """A power."""
        return f"{base} ** {self.number(exponent)}"


class Latex(Text):
    """Spells algebra as mathematics."""

    dots, times = r"\dots", r"\,"

    def words(self, text: str) -> str:
        # MathJax and KaTeX escape different signs within \text, and agree on these outside it.
        outside = {"\\": r"\backslash", "^": r"\wedge", "~": r"\sim", "<": r"\lt", ">": r"\gt"}
        pieces = filter(None, re.split(r"([\\^~<>_#$%&{}])", super().words(text)))
        return "".join(
            f"{{{outside.get(piece, chr(92) + piece)}}}"
            if re.fullmatch(r"[\\^~<>_#$%&{}]", piece)
            else rf"\text{{{piece}}}"
            for piece in pieces
        )

    def number(self, value: float) -> str:
        digits, _, exponent = super().number(value).replace("inf", r"\infty").partition("e")
        return rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits

    def sign(self, sign: str) -> str:
        signs = {"<=": r"\le", ">=": r"\ge", "==": "=", "implies": r"\implies"}
        return f" {signs[sign]} " if sign in signs else rf" \;\text{{{sign}}}\; "

    def indexed(self, name: str, labels: Sequence[str]) -> str:
        below = f"_{{{self.words(', '.join(labels))}}}" if labels else ""
        return f"{{{self.words(name)}}}{below}"

    def call(self, name: str, arguments: Sequence[str]) -> str:
        inner = ", ".join(arguments)
        forms = {"abs": r"\left|%s\right|", "sqrt": r"\sqrt{%s}", "sum": r"\sum %s"}
        return forms[name] % inner if name in forms else f"\\{name}{self.bracketed(inner)}"

    def bracketed(self, inner: str) -> str:
        return rf"\left({inner}\right)"

    def power(self, base: str, exponent: float) -> str:
        return f"{{{base}}}^{{{self.number(exponent)}}}"


TEXT, LATEX = Text(), Latex()


def shortened(count: int, item: Callable[[int], str], dots: str) -> list[str]:
    """So many items, or the first few and the last if there are many."""
    if count <= _MOST_ITEMS:
        return [item(place) for place in range(count)]
    return [item(0), item(1), item(2), dots, item(count - 1)]


def spell(expression: Affine, place: int, style: Text = TEXT) -> str:
    """One entry of an expression."""
    terms: list[tuple[float, Block, int | None]] = []
    for block, matrix in expression.terms.items():
        span = slice(*matrix.indptr[place : place + 2])
        used = matrix.data[span] != 0
        weights, entries = matrix.data[span][used], matrix.indices[span][used]
        is_total = 2 < len(entries) == block.size and (weights == weights[0]).all()
        if is_total and not isinstance(block, Function):
            terms.append((weights[0], block, None))
        else:
            terms += [(weight, block, at) for weight, at in zip(weights, entries, strict=True)]
    constant = float(expression.constant[place])
    if 1 < len(terms) <= _MOST_ITEMS and terms[0][0] < 0:  # b - a reads better than -a + b
        terms.sort(key=lambda term: term[0] < 0)

    def term(number: int) -> str:
        weight, block, entry = terms[number]
        sign = "- " if weight < 0 else "+ "
        return sign + _scaled(_entry(block, entry, style), abs(weight), style)

    parts = shortened(len(terms), term, f"+ {style.dots}")
    if constant or not parts:
        number = ("- " if constant < 0 else "+ ") + style.number(abs(constant))
        leads = constant > 0 and parts and parts[0].startswith("-")
        parts = [number, *parts] if leads else [*parts, number]
    text = " ".join(parts)
    return text[2:] if text.startswith("+") else "-" + text[2:]


def spell_factor(expression: Affine, place: int, style: Text = TEXT) -> str:
    """`spell`, in brackets unless the entry is a lone variable or function."""
    weights = [w for matrix in expression[place].terms.values() for w in matrix.data if w]
    is_lone = weights == [1] and not expression.constant[place]
    text = spell(expression, place, style)
    return text if is_lone else style.bracketed(text)


def _scaled(text: str, weight: float, style: Text) -> str:
    """A multiple. It is shown as a division where that was more likely to be typed."""
    if weight == 1:
        return text
    divisor = round(1 / weight)
    if divisor > 2 and weight != round(weight, 2) and np.isclose(divisor * weight, 1, 1e-12, 0):
        return f"{text} / {style.number(divisor)}"
    return style.number(weight) + style.times + text


def _entry(block: Block, entry: int | None, style: Text) -> str:
    """One of a block's entries, or with None their total."""
    name = block.name
    if entry is None:
        return style.call("sum", [_named(block, [], style)])
    if isinstance(block, Extreme):
        first = entry * block.count
        count = 1 if name == "abs" else block.count
        if count > 2 and (whole := _whole_block(block.argument[first : first + count])):
            return style.call(name, [_named(whole, [], style)])
        options = shortened(count, lambda n: spell(block.argument, first + n, style), style.dots)
        return style.call(name, options)
    if isinstance(block, Product):
        factors = (spell_factor(part, entry, style) for part in (block.binary, block.argument))
        return style.times.join(factors)
    if isinstance(block, Curve):
        if name == "power":
            return style.power(spell_factor(block.argument, entry, style), block.power.exponent)
        return style.call(name, [spell(block.argument, entry, style)])
    labels = block.labels or (block.layout and block.layout.labels)
    own = [labels[entry]] if labels else [str(entry + 1)] * (block.size > 1)
    return _named(block, own, style)


def _named(block: Block, labels: list[str], style: Text) -> str:
    among = block.among if isinstance(block, Amount) else ()
    return style.indexed(block.name.lstrip("_"), [*labels, *among])


def _whole_block(expression: Affine) -> Block | None:
    """The amount or variable whose entries these are, all and in order, if there is one."""
    held = [(block, matrix) for block, matrix in expression.terms.items() if matrix.nnz]
    if len(held) != 1 or isinstance(held[0][0], Function) or expression.constant.any():
        return None
    block, matrix = held[0]
    in_order = len(expression) == block.size == matrix.nnz and (matrix.diagonal() == 1).all()
    return block if in_order else None
