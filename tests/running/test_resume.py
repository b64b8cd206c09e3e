"""A second run on one table computes only what is new, and never mixes old rows with new."""

import shutil
import socket
from pathlib import Path

import polars as pl
import pytest
from running_kit import Project, scores, write_rows

import pipequant as pq
from pipequant.studies.sessions import open_session

NEIGHBOURS = '[learner.knn]\nuse = "sklearn.neighbors.KNeighborsClassifier"\nn_neighbors = [1, 3]\n'


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def finished(project):
    project.grid()
    assert project.fits() == list("112233")
    return project


def test_a_finished_table_is_left_untouched(finished, cli):
    before = finished.out.stat()
    result = cli(*finished.words())
    assert (result.status, result.out) == (0, "")
    assert "Nothing to do" in result.err
    assert finished.fits() == []
    assert (finished.out.stat().st_ino, finished.out.stat().st_mtime_ns) == (
        before.st_ino,
        before.st_mtime_ns,
    )
    assert {each.name for each in finished.folder.glob("*t.parquet*")} == {
        "t.parquet",
        "t.parquet.predictions",
    }


@pytest.mark.parametrize(
    ("levels", "new", "kind"),
    [
        ([4, 1, 2, 3], "4", pl.Int64),
        ([1, 2, 3, 1.0], "1.0", pl.String),
        ([1, 2, 3, "None"], "None", pl.Int64),
    ],
)
def test_an_added_value_costs_only_its_rows(finished, levels, new, kind):
    finished.define(levels)
    table = finished.grid()
    assert finished.fits() == [new, new]
    assert table.frame().schema["learner__probe__level"] == kind
    assert scores(table) == finished.unbroken()


def test_an_added_algorithm_and_dataset_cost_only_their_rows(finished):
    finished.define(more=NEIGHBOURS)
    other = write_rows(finished.folder / "other.csv", seed=1)
    finished.grid(other)
    assert finished.fits() == list("112233")
    table = finished.grid([finished.data, other])
    assert finished.fits() == []
    assert table.datasets == ["flowers", "other"]
    assert scores(table) == finished.unbroken([finished.data, other])


def test_a_removed_value_is_dropped_only_when_asked(project):
    project.define([1, 2, 0.5, "None"])
    project.grid()
    project.fits()
    project.define([1, 2, 3])
    with pytest.raises(pq.PipequantError, match=r"4 rows .* no longer searches level = None, 0.5.*--prune"):
        project.grid()
    table = project.grid(prune=True)
    assert project.fits() == ["3", "3"]
    assert table.frame().schema["learner__probe__level"] == pl.Int64
    assert scores(table) == project.unbroken()


def edit_code(project):
    module = project.folder / "probes.py"
    module.write_text(module.read_text().replace("0.1, self", "0.2, self"))


@pytest.mark.parametrize(
    ("edit", "options", "reason"),
    [
        (lambda project: write_rows(project.data, seed=1), {}, "the data of 'flowers' has changed"),
        (lambda project: project.define(offset=0.5), {}, "definition of learner.probe has changed"),
        (lambda project: project.define(offset=[0.5, 0.0]), {}, "definition of learner.probe has changed"),
        (edit_code, {"version": None}, "definition of learner.probe has changed"),
        (None, {"cv": 3}, "the splits of 'flowers' have changed"),
        (None, {"test_size": 0.3}, "the splits of 'flowers' have changed"),
        (None, {"seed": 1}, "the seed was 0 and is now 1"),
        (None, {"scoring": "roc_auc"}, "the scoring has changed"),
    ],
)
def test_changed_inputs_are_refused_and_then_computed_afresh(finished, edit, options, reason):
    before = finished.out.read_bytes()
    if edit:
        edit(finished)
    with pytest.raises(pq.PipequantError, match=reason):
        finished.grid(**options)
    assert finished.out.read_bytes() == before
    assert scores(finished.grid(prune=True, **options)) == finished.unbroken(**options)


def test_rows_with_a_version_survive_an_edit(finished):
    edit_code(finished)
    assert len(finished.grid()) == 6 and finished.fits() == []


def test_a_table_of_format_1_says_what_to_do_and_is_left_alone(project):
    old = Path(__file__).parents[1] / "files" / "format-1.parquet"
    shutil.copy(old, project.out)
    with pytest.raises(pq.PipequantError, match=r"format 1.*--force"):
        project.grid(prune=True)
    assert project.out.read_bytes() == old.read_bytes()
    assert len(project.grid(force=True)) == 6


def test_pruning_keeps_the_algorithms_that_did_not_change(finished):
    finished.define(more=NEIGHBOURS)
    finished.grid()
    finished.define(more=NEIGHBOURS + "p = 1\n")
    table = finished.grid(prune=True)
    assert finished.fits() == []
    assert scores(table) == finished.unbroken()
    finished.define()
    with pytest.raises(pq.PipequantError, match=r"learner\.knn is no longer in the pipeline"):
        finished.grid()
    assert "learner__knn__n_neighbors" not in finished.grid(prune=True).columns


def test_an_upgrade_is_recorded_only_once_it_has_computed_rows(finished, monkeypatch, capsys):
    before = finished.grid().metadata.versions
    upgraded = before | {"scikit-learn": "99.0"}
    monkeypatch.setattr("pipequant.run.session.versions", lambda: upgraded)
    assert finished.grid().metadata.versions == before
    finished.define([1, 2, 3, 4])
    metadata = finished.grid().metadata
    assert (metadata.versions, metadata.origin.earlier_versions) == (upgraded, (before,))
    assert "another version of scikit-learn" in capsys.readouterr().err


def test_force_computes_everything_again_each_time(finished):
    for _ in range(2):
        finished.grid(force=True)
        assert finished.fits() == list("112233")


def test_a_forced_run_that_fails_early_keeps_the_old_table(finished):
    before = finished.out.read_bytes()
    with pytest.raises(pq.PipequantError, match="Too small"):
        finished.grid(force=True, cv=30)
    assert finished.out.read_bytes() == before


@pytest.mark.parametrize(
    "write", [lambda path: path.write_text("notes"), pl.DataFrame({"loss": [1.0]}).write_parquet]
)
def test_a_foreign_file_is_replaced_only_by_force(project, write):
    write(project.out)
    before = project.out.read_bytes()
    with pytest.raises(pq.PipequantError, match="already exists"):
        project.grid(prune=True)
    assert project.out.read_bytes() == before
    assert len(project.grid(force=True)) == 6


def test_a_session_computes_each_row_once(project):
    options = {"out": project.out, "cv": 2, "jobs": 1, "target": "kind", "version": "1"}
    with open_session(project.pipeline, project.data, None, options, searcher="mine") as session:
        first, second, _ = session.space.configurations()
        assert session.evaluate([second], "flowers", [1])["fold"].to_list() == [1]
        rows = session.evaluate([second, first, second], "flowers")
        assert rows.select("learner__probe__level", "fold").rows() == [
            (n, k) for n in (2, 1, 2) for k in (0, 1)
        ]
        assert session.table().metadata.origin.kind == "search"
    assert project.fits() == list("1122")
    table = project.grid()
    assert project.fits() == list("33")
    assert table.metadata.origin.kind == "grid"
    assert scores(table) == project.unbroken()


@pytest.mark.parametrize("command", ["search", "estimate", "replayed estimate"])
def test_grid_completes_the_table_of_another_command(project, cli, command):
    project.define(list(range(1, 10)))
    _, *arguments = project.words("--budget", 4, "--jobs", 1)
    if command == "replayed estimate":
        project.grid(out=project.folder / "whole.parquet")
        arguments = [project.folder / "whole.parquet", "--budget", 4, "-o", project.out]
    more = ["--searcher", "uniform"] if command == "search" else []
    assert cli(command.split()[-1], *arguments, *more).status == 0
    assert len(pl.read_parquet(project.out)) == 8
    project.fits()
    table = project.grid(predictions=0 if "replayed" in command else None)  # a replay copies none
    assert len(project.fits()) == 10
    assert scores(table) == project.unbroken()


def test_values_from_a_range_are_stored_and_found_again(project):
    project.pipeline.write_text(
        project.pipeline.read_text().replace("[1, 2, 3]", "{ low = 0.1, high = 2.0 }")
    )
    asked = [{"scale": "standard", "learner": "probe", "learner__probe__level": 1 / 3}]
    for expected in (2, 0):
        options = {"out": project.out, "cv": 2, "jobs": 1, "target": "kind", "version": "1"}
        with open_session(project.pipeline, project.data, None, options, searcher="mine") as session:
            assert session.evaluate(asked, "flowers")["loss"].count() == 2
        assert len(project.fits()) == expected


def test_a_narrower_range_keeps_the_values_inside_it(project):
    text, options = project.pipeline.read_text(), {"out": project.out, "cv": 2, "jobs": 1, "target": "kind"}
    for high, levels in ((2.0, [0.5, 1.5]), (1.0, [])):
        project.pipeline.write_text(text.replace("[1, 2, 3]", f"{{ low = 0.1, high = {high} }}"))
        with open_session(
            project.pipeline, project.data, None, options | {"prune": True}, searcher="mine"
        ) as session:
            asked = [
                {"scale": "standard", "learner": "probe", "learner__probe__level": level} for level in levels
            ]
            session.evaluate(asked, "flowers")
    assert pl.read_parquet(project.out)["learner__probe__level"].to_list() == [0.5, 0.5]


def test_the_metadata_repeats_the_run_and_names_no_place(project):
    project.pipeline.write_text(project.pipeline.read_text().replace(project.control.as_posix(), "control"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.folder)
        metadata = project.grid(seed=7).metadata
    assert metadata.seed == 7
    assert {"pipequant", "scikit-learn", "numpy"} <= metadata.versions.keys()
    facts = metadata.datasets["flowers"]
    assert facts.fingerprint and facts.splits and facts.target
    assert project.folder.name not in metadata.to_json()
    assert '"/' not in metadata.to_json()
    assert f'"{socket.gethostname()}' not in metadata.to_json()
