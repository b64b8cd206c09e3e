"""Ranks the built-in searchers on the suite, and tests the paper's claim about random search and SMAC.

These are no timings. RUNS in the environment sets the runs per dataset (default 3). With SAVED naming a folder,
runs are kept there, and only searchers that it lacks are replayed. JOBS sets the processes.
"""

import os
import shutil
from pathlib import Path

import polars as pl
from scipy import stats

import pipequant as pq
from benchmarks.harness import run_cases
from pipequant.cli.output import as_text
from pipequant.searching.registry import BUILT_IN
from pipequant.studies.benchmarking.benchmark import Benchmark

RUNS = int(os.environ.get("RUNS", "3"))
SAVED = os.environ.get("SAVED")
JOBS = int(os.environ.get("JOBS", "-1"))


def _saved(name: str, searchers: list[str], scratch: Path, table: object, **options: object) -> Benchmark:
    file, further = Path(SAVED or scratch, f"{name}.parquet"), scratch / "further.parquet"
    if not file.exists():
        pq.benchmark(table, searchers[0], runs=RUNS, jobs=JOBS, out=file, **options)
    result = pq.benchmark(file, searchers, jobs=JOBS, out=further)
    shutil.move(further, file)
    return result


def ranking(scratch: Path) -> None:
    result = _saved("ranking", list(BUILT_IN), scratch, "suite")
    ranks = result.ranks.pivot("measure", index=["mode", "searcher"], values="mean_rank")
    shown = result.summary.select("mode", "searcher", "found", "relative_ec_error")
    print(result, as_text(ranks.join(shown, on=["mode", "searcher"]).sort("mode", "regret"), 3), sep="\n\n")


def claim(scratch: Path) -> None:
    """The paper's protocol: a run ends after 50 trials without a better error."""
    result = _saved("claim", ["random", "smac"], scratch, "suite", mode="cash", budget=10_000)
    print(result, as_text(result.overview, 3), sep="\n\n")
    means = result.outcomes.group_by("dataset", "searcher").agg(pl.mean("ec_error", "regret"))
    for measure in ("ec_error", "regret"):
        both = means.pivot("searcher", index="dataset", values=measure)
        wins, losses = (both["random"] < both["smac"]).sum(), (both["random"] > both["smac"]).sum()
        share = stats.binomtest(wins, wins + losses).proportion_ci()
        print(
            f"{measure}: random is better on {wins}, smac on {losses}; share {share.low:.2f} to {share.high:.2f}"
        )


CASES = {"ranking": ranking, "claim": claim}

if __name__ == "__main__":
    run_cases(CASES)
