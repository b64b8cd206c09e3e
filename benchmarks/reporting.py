"""`report`, `figures`, `demo` and `study`. They have no peer; each line carries its limit, if it has one."""

from pathlib import Path

import polars as pl

import pipequant as pq
from benchmarks.harness import cli, measure, python, run_cases, show

PAPER = "white-cells-tecom"
REPORT = "import sys, pipequant as pq; pq.report(sys.argv[1], out=sys.argv[2], runs=0)"
FIGURE = "import sys, pipequant as pq; pq.figures(sys.argv[1])['ec_steps'].save(sys.argv[2])"


def _megabytes(file: Path) -> float:
    return round(file.stat().st_size / 1e6, 2)


def paper(scratch: Path) -> None:
    out = scratch / "report.html"
    timing = measure(cli("report", PAPER, "-o", out))
    show("report, the paper's table", timing, mb=_megabytes(out), limit="20 s, 5 MB")
    show("pq.report, the same without searches", measure(python(REPORT, PAPER, out)))
    show("pq.figures, one PNG", measure(python(FIGURE, PAPER, scratch / "steps.png")))


def tenfold(scratch: Path) -> None:
    table, out = scratch / "ten.parquet", scratch / "report.html"
    source = pq.open_table(PAPER)
    pl.concat(source.frame().with_columns(dataset=pl.lit(f"copy {n}")) for n in range(10)).write_parquet(
        table
    )
    naive = [word for pair in source.naive.items() for word in ("--naive", "=".join(pair))]
    timing = measure(cli("report", table, *naive, "-o", out))
    show("report, ten times the paper's table", timing, mb=_megabytes(out))


def demo(scratch: Path) -> None:
    show("demo", measure(cli("demo", "-o", scratch / "demo")), limit="60 s")


def study(scratch: Path) -> None:
    show("study, one repeat", measure(cli("study", "--repeats", 1)))


CASES = {"paper": paper, "tenfold": tenfold, "demo": demo, "study": study}

if __name__ == "__main__":
    run_cases(CASES)
