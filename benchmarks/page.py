"""What the scripts share: the clock, and writing their own sections of docs/performance.md."""

import argparse
import re
import resource
import time
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"


def cpu_seconds():
    """The CPU time of this process, and of the programs that it has run."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def figure(number, digits=2):
    """A number to so many significant digits, with no exponent."""
    return f"{float(f'{number:.{digits}g}'):,.10f}".rstrip("0").rstrip(".")


def parser_for(description):
    """A parser that has the option `--write`."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--write", action="store_true", help=f"put the figures in {PAGE.name}")
    return parser


def table(heading, rows):
    """A Markdown table. Each row is printed as soon as it is measured."""
    lines = []
    for part in [heading, ["---"] * len(heading)], rows:
        for cells in part:
            lines.append(f"| {' | '.join(map(str, cells))} |")
            print(lines[-1], flush=True)
    return "\n".join(lines)


def publish(section, text):
    """Replace what stands between `<!-- section -->` and `<!-- end -->` on the page."""
    marked = re.compile(rf"(?<=<!-- {re.escape(section)} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    page, count = marked.subn(lambda _: f"\n{text}\n\n", PAGE.read_text(encoding="utf-8"))
    if count != 1:
        raise LookupError(f"{PAGE} has {count} sections marked {section!r}.")
    PAGE.write_text(page, encoding="utf-8")
