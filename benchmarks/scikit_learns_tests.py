"""Runs the tests of GridSearchCV that scikit-learn ships, with `pq.GridSearchCV` put in its place.

Only the tests that fit one are counted. Further arguments go to pytest.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from typing import Any
from unittest import mock

import pytest
import sklearn.model_selection

import pipequant as pq


class Tally:
    def __init__(self) -> None:
        self.passed: list[str] = []
        self.failed: list[str] = []
        self.without_table: list[str] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Iterator[None]:
        fits = mock.patch.object(pq.GridSearchCV, "_validate_params", autospec=True)
        plain = mock.patch.object(pq.GridSearchCV, "_do_without_table", autospec=True)
        with fits as fitted, plain as handed_on:
            fitted.side_effect = sklearn.base.BaseEstimator._validate_params
            outcomes = self.failed
            try:
                yield
                outcomes = self.passed
            except pytest.skip.Exception:
                outcomes = []
                raise
            finally:
                if fitted.called:
                    outcomes.append(item.name)
                if handed_on.called:
                    self.without_table.append(item.name)


def main(*arguments: Any) -> int:
    sklearn.model_selection.GridSearchCV, tally = pq.GridSearchCV, Tally()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        tests = ["--pyargs", "sklearn.model_selection.tests.test_search"]
        pytest.main([*tests, "-q", "-p", "no:cacheprovider", "--disable-warnings", *arguments], [tally])
    print(json.dumps(vars(tally) | {"passed": len(tally.passed)}, indent=1))
    return int(len(tally.passed) < 9 * len(tally.failed))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
