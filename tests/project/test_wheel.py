"""A built wheel holds all that it needs, and answers from outside the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]


def test_the_wheel_works_from_another_folder(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    code = """
import pipequant as pq
from pipequant.evaluators.sklearn.definitions.reading import load_pipeline
print(pq.__file__, len(pq.ec("white-cells-tecom", level="step")), load_pipeline("paper").size, sep="|")
pq.report("white-cells-cellavision", out="report.html", searchers=["random"])
"""
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip().split("|") == [
        str(tmp_path / "site" / "pipequant" / "__init__.py"),
        "3",
        "3348",
    ]
    assert "white-cells-cellavision" in (tmp_path / "report.html").read_text(encoding="utf-8")
