"""A million-row CSV in and out, with one column parsed and one added, against pandas."""

import csv
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from page import figure, parser_for, publish, table

from forestall.instances import read_table, write_table

DIALECTS = {
    "plain": {},
    "quoted text": {"quoting": csv.QUOTE_NONNUMERIC},
    "semicolons, Windows": {"sep": ";", "decimal": ",", "encoding": "cp1252"},
}


def people(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": [f"{row:08}" for row in range(rows)],
            "risk": rng.random(rows).round(6),
            "region": rng.choice(["Nord", "Süd", "Ost-West"], rows),
            "age": rng.integers(17, 70, rows),
            "grade": rng.normal(0, 15, rows).round(1),
        }
    )


def with_forestall(source: Path, target: Path, dialect: dict) -> None:
    read = read_table(source)
    write_table(read.with_columns({"probability": read.numbers("risk") / 3}), target)


def with_pandas(source: Path, target: Path, dialect: dict) -> None:
    frame = pd.read_csv(source, **{k: v for k, v in dialect.items() if k != "quoting"})
    frame.assign(probability=frame["risk"] / 3).to_csv(target, index=False)


def seconds(call: Callable[..., None], *arguments: object) -> float:
    start = time.process_time()
    call(*arguments)
    return time.process_time() - start


def row(frame: pd.DataFrame, name: str) -> list[str]:
    with TemporaryDirectory() as folder:
        source, target = Path(folder, "in.csv"), Path(folder, "out.csv")
        frame.to_csv(source, index=False, **DIALECTS[name])
        calls = with_forestall, with_pandas
        ours, theirs = (seconds(call, source, target, DIALECTS[name]) for call in calls)
    return [name, figure(ours), figure(theirs), figure(theirs / ours)]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    args = parser.parse_args()
    frame = people(args.rows)
    heading = ["Dialect", "forestall, s", "pandas, s", "Times as fast"]
    figures = table(heading, (row(frame, name) for name in DIALECTS))
    if args.write:
        publish("tables", figures)


if __name__ == "__main__":
    main()
