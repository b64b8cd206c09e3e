"""The folder in which an evaluator keeps steps' outputs. They belong to one table, and no other starts from them."""

import shutil
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

from pipequant.run.verifying import QUICK_SECONDS, Named, warn_unchecked
from pipequant.table.step_store import StepStore
from pipequant.table.writing import disk_errors


class KeptSteps:
    def __init__(self, folder: Path, is_resumed: bool, force: bool) -> None:
        self.folder = folder
        self._marker = self.folder / "awaiting-first-row"
        """Tells the outputs of a run that was stopped early from those of a table that has been deleted."""
        self._is_new, self._is_stale = not is_resumed, not is_resumed and (force or not self._marker.exists())

    def start(self) -> None:
        """Before any step is called."""
        with disk_errors(self.folder):
            if self._is_stale and self.folder.exists():
                shutil.rmtree(self.folder)
            self._is_stale = False
            if self._is_new:
                self.folder.mkdir(parents=True, exist_ok=True)
                self._marker.touch()

    def forget(self, algorithms: Collection[Named], quicker_than: float | None = None) -> list[str]:
        with disk_errors(self.folder), closing(StepStore(self.folder)) as store:
            return [] if self._is_stale else store.forget(map(".".join, algorithms), quicker_than)

    def forget_quick(self, algorithms: Collection[Named]) -> None:
        """For algorithms that have no rows to be checked by. What is quick to compute is computed again."""
        left = self.forget(algorithms, QUICK_SECONDS)
        warn_unchecked([named for named in algorithms if ".".join(named) in left], "is too costly to check")

    def first_row_stored(self) -> None:
        self._marker.unlink(missing_ok=True)

    def tidy(self) -> None:
        """Leave no empty folder behind."""
        with suppress(OSError):
            if list(self.folder.iterdir()) == [self._marker]:
                self._marker.unlink()
            self.folder.rmdir()
            self.folder.parent.rmdir()
