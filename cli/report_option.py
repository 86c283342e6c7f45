"""--report, for the commands whose results are put before a dean or an ethics board."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..base.atomic import replacing

_INPUTS = ("tables", "outcomes", "panel", "train", "test", "instance", "ledger")


def add_report(parser: ArgumentParser) -> None:
    """Add --report."""
    words = "write one page in plain words, which names nobody (.html)"
    parser.add_argument("--report", type=Path, metavar="FILE", help=words)


def write_report(result: object, args: Namespace, table: Path | None = None) -> None:
    """Write the result's page, if it was asked for. `table` is one that its instance names."""
    if args.report:
        from ..plots.pages import report_page  # Matplotlib is slow to import

        page = report_page(result, _data_names(args, table))
        with replacing(args.report) as draft:
            draft.write_text(page, "utf-8")


def _data_names(args: Namespace, table: Path | None) -> list[str]:
    """The command's inputs, without their folders, which may say more than a reader should know."""
    given = [*(getattr(args, option, None) or [] for option in _INPUTS), table or []]
    paths = (path for each in given for path in (each if isinstance(each, list) else [each]))
    return list(dict.fromkeys(Path(path).name for path in paths))
