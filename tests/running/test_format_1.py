"""Tables that the release of format 1 wrote are resumed and extended, and keep every row."""

import json
import runpy
import shutil
from pathlib import Path

import polars as pl
import pytest

import pipequant as pq

FILES = Path(__file__).with_name("format_1")
MAKE = runpy.run_path(FILES / "make.py")


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MAKE["write_inputs"](tmp_path)
    for each in FILES.glob("*.parquet*"):
        shutil.copy(each, tmp_path)


def keeps(table, old):
    """A row's `seconds` tells that it was not computed anew."""
    return set(old.select("fold", "loss", "seconds").rows()) <= set(
        table.frame().select("fold", "loss", "seconds").rows()
    )


def resume_killed(**options):
    return pq.grid("own.toml", "flowers.csv", target="kind", cv=2, jobs=1, out="killed.parquet", **options)


def test_a_killed_run_resumes_from_its_journal_and_gains_predictions():
    journal = pl.DataFrame(map(json.loads, Path("killed.parquet.journal").read_text().splitlines()[1:]))
    assert 0 < len(journal) < 12
    table = resume_killed()
    assert len(table) == 12 and keeps(table, journal)
    assert table.query("SELECT count(DISTINCT (configuration, fold)) FROM predictions").item() == 12


def test_code_that_changed_since_is_noticed():
    Path("helpers.py").write_text(Path("helpers.py").read_text().replace(":count", "1:count"))
    with pytest.raises(pq.PipequantError, match=r"change\.function no longer gives the stored scores"):
        resume_killed()


def test_functions_as_values_are_matched_and_the_grid_extends():
    old = pl.read_parquet("functions.parquet")
    table = MAKE["library_grid"]("functions.parquet", [1, 10, 0.5])
    assert len(table) == 12 and keeps(table, old)
    assert table.frame()["select__best__score_func"].n_unique() == 2


def test_a_table_of_images_extends():
    old = pl.read_parquet("images.parquet")
    Path("images.toml").write_text(Path("images.toml").read_text().replace("0.1]", "0.1, 1.0]"))
    table = pq.grid("images.toml", "images", cv=2, jobs=1, out="images.parquet")
    assert len(table) == 6 and keeps(table, old)
