"""`ec`, `propagation`, `info` and `sql`, beside DuckDB's own time to average the folds and beside start-up."""

from pathlib import Path

import duckdb

from benchmarks.harness import cli, measure, python, run_cases, show

STEPS = ("extraction", "scaling", "transform", "learner")
NAIVE = [word for step in STEPS for word in ("--naive", f"{step}=plain")]
PAPER = "white-cells-tecom"

# Only a checksum leaves DuckDB, so the peer pays for the GROUP BY and nothing else.
AVERAGE_FOLDS = """
import duckdb, sys
duckdb.execute(
    "SELECT sum(error) FROM (SELECT * EXCLUDE (fold, loss), avg(loss) AS error FROM read_parquet(?) GROUP BY ALL)",
    [sys.argv[1]],
).fetchall()
"""


def write_grid(file: Path, sizes: tuple[int, ...]) -> Path:
    """Five folds of four steps. Each has `size` settings: a naive algorithm, and three with two hyperparameters."""
    columns, ranges = ["'synthetic' AS dataset"], []
    for step, size in zip(STEPS, sizes, strict=True):
        ranges.append(f"range({size}) AS {step}s({step}_at)")
        columns.append(f"if({step}_at = 0, 'plain', 'algorithm' || ({step}_at % 3)) AS {step}")
        for algorithm in range(3):
            chosen = f"{step}_at > 0 AND {step}_at % 3 = {algorithm}"
            columns.append(f"if({chosen}, {step}_at // 12, NULL) AS {step}__algorithm{algorithm}__size")
            columns.append(
                f"if({chosen}, ({step}_at // 3 % 4 / 4)::DOUBLE, NULL) AS {step}__algorithm{algorithm}__rate"
            )
    at = ", ".join(f"{step}_at" for step in STEPS)
    duckdb.execute("SET enable_progress_bar = false")
    duckdb.sql(
        f"SELECT {', '.join(columns)}, fold, hash({at}, fold) / 2 ** 64 AS loss "
        f"FROM {', '.join(ranges)}, range(5) AS folds(fold) ORDER BY {at}, fold"
    ).write_parquet(str(file))
    return file


def paper(scratch: Path) -> None:
    peer = measure(python("import duckdb, polars"), runs=9)
    for words in (
        ("ec", PAPER, "--no-uncertainty"),
        ("propagation", PAPER, "--no-uncertainty"),
        ("info", PAPER),
        ("sql", PAPER, "SELECT count(*) FROM results"),
    ):
        show(f"{words[0]}, paper's table", measure(cli(*words), runs=9), peer, "import duckdb, polars")
    api = python("import pipequant as pq, sys; pq.ec(sys.argv[1], uncertainty=False)", PAPER)
    show("pq.ec, paper's table", measure(api, runs=9), peer, "import duckdb, polars")


def _large(file: Path, rows: str) -> None:
    peer = measure(python(AVERAGE_FOLDS, file), runs=3)
    for command in ("ec", "propagation"):
        show(
            f"{command}, {rows}",
            measure(cli(command, file, "--no-uncertainty", *NAIVE), runs=3),
            peer,
            "GROUP BY",
        )
    api = python("import pipequant as pq, sys; pq.ec(sys.argv[1], uncertainty=False)", file)
    show(f"pq.ec, {rows}", measure(api), peer, "GROUP BY")
    show(f"info, {rows}", measure(cli("info", file)), peer, "GROUP BY")


def million(scratch: Path) -> None:
    _large(write_grid(scratch / "grid.parquet", (25, 13, 25, 25)), "1 million rows")


def ten_million(scratch: Path) -> None:
    _large(write_grid(scratch / "grid.parquet", (37, 37, 37, 40)), "10 million rows")


CASES = {case.__name__: case for case in (paper, million, ten_million)}

if __name__ == "__main__":
    run_cases(CASES)
