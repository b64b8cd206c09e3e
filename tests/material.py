"""What a test needs beyond a bare clone. Without it the test is skipped; under `.ci/run` it fails."""

import os
from importlib.util import find_spec

import pytest


def lacking(reason):
    if os.environ.get("PIPEQUANT_STRICT"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def needs(*modules):
    for name in modules:
        if find_spec(name) is None:
            lacking(f"{name} is not installed")
