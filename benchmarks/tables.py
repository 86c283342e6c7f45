"""A million-row CSV in and out, with one column parsed and one added, against pandas."""

import argparse
import csv
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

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
    table = read_table(source)
    write_table(table.with_columns({"probability": table.numbers("risk") / 3}), target)


def with_pandas(source: Path, target: Path, dialect: dict) -> None:
    frame = pd.read_csv(source, **{k: v for k, v in dialect.items() if k != "quoting"})
    frame.assign(probability=frame["risk"] / 3).to_csv(target, index=False)


def seconds(call: Callable[..., None], *arguments: object) -> float:
    start = time.process_time()
    call(*arguments)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    frame = people(parser.parse_args().rows)
    print(f"{'CPU seconds':<22}{'forestall':>10}{'pandas':>8}{'ratio':>7}")
    with TemporaryDirectory() as folder:
        source, target = Path(folder, "in.csv"), Path(folder, "out.csv")
        for name, dialect in DIALECTS.items():
            frame.to_csv(source, index=False, **dialect)
            ours, theirs = (
                seconds(f, source, target, dialect) for f in (with_forestall, with_pandas)
            )
            print(f"{name:<22}{ours:>10.2f}{theirs:>8.2f}{ours / theirs:>7.2f}")


if __name__ == "__main__":
    main()
