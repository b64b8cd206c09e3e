"""Importing logs and reading sheets, beside what the log's own library needs just to load it."""

import json
import random
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import cli, measure, python, run_cases, show

_API = "import sys, pipequant as pq; pq.import_results(sys.argv[1])"
_TO_PARQUET = (
    "import sys, pandas as pd; pd.read_csv(sys.argv[1]).astype({'params': str}).to_parquet(sys.argv[2])"
)
_STUDY = """
import sys, optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
file = sys.argv[1]
storage = f"sqlite:///{file}" if file.endswith(".db") else JournalStorage(JournalFileBackend(file))
optuna.load_study(study_name=None, storage=storage).trials_dataframe().to_parquet(sys.argv[2])
"""
_HISTORY = """
import sys
from ConfigSpace import ConfigurationSpace
from smac import RunHistory
RunHistory().load(sys.argv[1], ConfigurationSpace({"kind": ["a", "b"], "x": (0.0, 1.0), "y": (0.0, 1.0)}))
"""


def _compare(case: str, file: Path, peer_code: str, peer_name: str) -> None:
    out = file.with_name("table.parquet")
    peer = measure(python(peer_code, file, file.with_name("peer.parquet")))
    show(f"{case}, CLI", measure(cli("import", file, "-o", out)), peer, peer_name)
    show(f"{case}, API", measure(python(_API, file)), peer, peer_name)


def sklearn(scratch: Path) -> None:
    for count in (10_000, 100_000):
        generator, row = np.random.default_rng(0), pl.int_range(count, eager=True)
        settings = {
            "clf": row % 2,
            "clf__alpha": row // 2 % 10 / 10,
            "clf__depth": row // 20 % 10,
            "pca__n_components": row // 200,
        }
        settings["clf"] = settings["clf"].replace_strict({0: "Forest(random_state=0)", 1: "Boosting()"})
        printed = pl.concat_str(
            [pl.format(f"'{name}': {{}}", f"param_{name}") for name in settings], separator=", "
        )
        splits = {f"split{index}_test_score": generator.random(count) for index in range(5)}
        frame = pl.DataFrame({f"param_{name}": each for name, each in settings.items()} | splits)
        frame = frame.with_columns(params="{" + printed + "}", mean_test_score=pl.mean_horizontal(*splits))
        frame.write_csv(scratch / "results.csv")
        _compare(
            f"cv_results_, {count:,} candidates",
            scratch / "results.csv",
            _TO_PARQUET,
            "pandas, CSV to Parquet",
        )


def _trials(count: int) -> list[dict[str, float]]:
    generator = random.Random(0)
    return [
        {"kind": index % 2, ("depth" if index % 2 else "C"): generator.random(), "rate": generator.random()}
        for index in range(count)
    ]


def _distribution(name: str) -> str:
    if name == "kind":
        return json.dumps({"name": "CategoricalDistribution", "attributes": {"choices": ["kernel", "tree"]}})
    return json.dumps(
        {"name": "FloatDistribution", "attributes": {"low": 0, "high": 1, "log": False, "step": None}}
    )


def optuna_sqlite(scratch: Path) -> None:
    import optuna

    for count in (500, 5000):
        file, now = scratch / f"{count}.db", "2024-01-01 00:00:00.000000"
        optuna.create_study(storage=f"sqlite:///{file}")
        with closing(sqlite3.connect(file)) as database, database:
            for number, trial in enumerate(_trials(count)):
                database.execute(
                    "INSERT INTO trials VALUES (?, ?, 1, 'COMPLETE', ?, ?)", [number + 1, number, now, now]
                )
                database.execute(
                    "INSERT INTO trial_values VALUES (NULL, ?, 0, ?, 'FINITE')", [number + 1, trial["rate"]]
                )
                database.executemany(
                    "INSERT INTO trial_params VALUES (NULL, ?, ?, ?, ?)",
                    [(number + 1, name, value, _distribution(name)) for name, value in trial.items()],
                )
        _compare(f"Optuna SQLite, {count:,} trials", file, _STUDY, "Optuna, trials_dataframe()")


def optuna_journal(scratch: Path) -> None:
    for count in (500, 5000):
        now = "2024-01-01T00:00:00"
        entries: list[dict[str, object]] = [{"op_code": 0, "study_name": "study", "directions": [1]}]
        for number, trial in enumerate(_trials(count)):
            entries.append({"op_code": 4, "study_id": 0, "datetime_start": now})
            entries += [
                {"op_code": 5, "trial_id": number, "param_name": name, "param_value_internal": value}
                | {"distribution": _distribution(name)}
                for name, value in trial.items()
            ]
            entries.append(
                {
                    "op_code": 6,
                    "trial_id": number,
                    "state": 1,
                    "values": [trial["rate"]],
                    "datetime_complete": now,
                }
            )
        file = scratch / "journal.log"
        file.write_text("".join(json.dumps(each | {"worker_id": "w"}) + "\n" for each in entries))
        _compare(f"Optuna journal, {count:,} trials", file, _STUDY, "Optuna, trials_dataframe()")


def smac(scratch: Path) -> None:
    for count in (200, 2000):  # the peer takes quadratic time
        generator, numbers = random.Random(0), range(1, count + 1)
        run = {"instance": None, "seed": 0, "budget": None, "time": 1.0, "cpu_time": 1.0, "status": 1}
        run |= {"starttime": 0.0, "endtime": 1.0}
        history = {
            "stats": {"submitted": count, "finished": count, "running": 0},
            "data": [
                {**run, "config_id": each, "cost": generator.random(), "additional_info": {}}
                for each in numbers
            ],
            "configs": {
                each: {"kind": "ab"[each % 2], "x": generator.random(), "y": generator.random()}
                for each in numbers
            },
            "config_origins": {},
        }
        (scratch / "runhistory.json").write_text(json.dumps(history, indent=2))
        _compare(f"SMAC, {count:,} trials", scratch / "runhistory.json", _HISTORY, "SMAC, RunHistory.load")


def sheets(scratch: Path) -> None:
    ours = (
        "import sys; from pipequant.table.sheets import read_cells; from pipequant.table.cells import typed; "
        "cells, decimal = read_cells(sys.argv[1]); [typed(column, decimal) for column in cells]"
    )
    theirs = "import sys, pandas as pd; pd.read_csv(sys.argv[1], sep=sys.argv[2], decimal=sys.argv[3])"
    for count in (200_000, 2_000_000):
        generator, file = np.random.default_rng(0), scratch / "sheet.csv"
        frame = pl.DataFrame(
            {
                f"step{index}": pl.Series(["first", "second", "third"]).gather(
                    generator.integers(3, size=count)
                )
                for index in range(3)
            }
            | {"fold": generator.integers(5, size=count)}
            | {f"metric{index}": generator.random(count) for index in range(3)}
        )
        for way, separator, decimal in (("clean", ",", "."), ("semicolons and decimal commas", ";", ",")):
            frame.write_csv(file, separator=separator, decimal_comma=decimal == ",")
            peer = measure(python(theirs, file, separator, decimal))
            show(
                f"Any CSV, {count:,} rows, {way}",
                measure(python(ours, file)),
                peer,
                "pandas, told the format",
            )


CASES: dict[str, Callable[[Path], None]] = {
    each.__name__: each for each in (sklearn, optuna_sqlite, optuna_journal, smac, sheets)
}

if __name__ == "__main__":
    run_cases(CASES)
