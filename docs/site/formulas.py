"""Displayed formulas as MathML, which needs no script, in pieces that wrap on a narrow screen."""

import re

from latex2mathml.converter import convert

_DISPLAYED = re.compile(r"^\$\$\n(.*?)\n\$\$$", re.MULTILINE | re.DOTALL)
_GAP = r"\\q?quad\b"
_OPERATOR = r"(?= (?:=|\+|\\le\b|\\ge\b))"


def with_mathml(page):
    """Replace each formula between lines of $$."""
    return _DISPLAYED.sub(lambda found: _formula(found[1]), page)


def _formula(latex):
    latex = re.sub(r"\\(begin|end)\{aligned\}", "", latex)
    rows = latex.replace("&&", r"\quad").split("\\\\")  # an equation's number follows &&
    cells = [cell for row in rows for cell in row.split("&", 1)]
    spans = (_span(map(_equation, _split(cell, _GAP))) for cell in cells)
    return f'<div class="formula">{"".join(spans)}</div>'


def _equation(latex):
    first, *rest = _split(latex, _OPERATOR)
    # An operator keeps its spacing only if something stands before it.
    continued = (convert(piece).replace("<mrow>", "<mrow><mi></mi>", 1) for piece in rest)
    return _span([convert(first), *continued])


def _span(parts):
    return f"<span>{''.join(parts)}</span>"


def _split(latex, separator):
    """Split at the separators that are inside no braces or brackets."""
    pieces, start = [], 0
    for found in re.finditer(separator, latex):
        before = latex[: found.start()]
        if sum(map(before.count, "{[(")) == sum(map(before.count, "}])")):
            pieces.append(latex[start : found.start()])
            start = found.end()
    return [piece for piece in (*pieces, latex[start:]) if piece.strip()]
