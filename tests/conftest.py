"""Fixtures for every test: the command line, the reference material, seeded property tests."""

import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from material import lacking

from pipequant.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference material that may not be copied into the project."""
    folder = os.environ.get("PIPEQUANT_SHARED")
    if not folder:
        lacking("set PIPEQUANT_SHARED to the folder of reference material")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIPEQUANT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@dataclass
class Finished:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run the command line in this process: `cli("ec", table)`."""

    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return Finished(status, *capsys.readouterr())

    return run
