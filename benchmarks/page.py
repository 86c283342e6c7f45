"""Writing a script's figures into its own section of docs/performance.md."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


def table(heading, rows):
    """A Markdown table."""
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def figure(number, digits=2):
    """A number to so many significant digits, with no exponent."""
    return f"{float(f'{number:.{digits}g}'):,.10g}"


def publish(section, text):
    """Replace what stands between `<!-- section -->` and `<!-- end -->` on the page."""
    marked = re.compile(rf"(?<=<!-- {re.escape(section)} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    page, count = marked.subn(lambda _: f"\n{text}\n\n", PAGE.read_text(encoding="utf-8"))
    if count != 1:
        raise LookupError(f"{PAGE} has {count} sections marked {section!r}.")
    PAGE.write_text(page, encoding="utf-8")
