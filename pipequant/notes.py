"""Notes and progress bars. Both go to standard error, and both follow the `pipequant` logger's level."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _StandardError(logging.Handler):
    """Writes to whatever `sys.stderr` is at that moment: notebooks and test runners swap it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


logger = logging.getLogger("pipequant")
logger.addHandler(_StandardError())
logger.propagate = False
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)


def note(text: str) -> None:
    """Tell the user something that is not a result."""
    logger.info(text)


@contextmanager
def each_note_once() -> Iterator[None]:
    """For a command that runs several analyses of one table, each of which has the same to say."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        was_said = record.getMessage() in said
        said.add(record.getMessage())
        return not was_said

    logger.addFilter(is_new)
    try:
        yield
    finally:
        logger.removeFilter(is_new)


def progress(total: int, description: str, unit: str, initial: int = 0) -> Any:
    """A tqdm bar with the time left. It appears after a second, and redraws rarely in a log file."""
    from tqdm import tqdm

    return tqdm(
        total=total,
        initial=initial,
        desc=description,
        unit=unit,
        delay=1,
        smoothing=0.02,
        mininterval=0.2 if sys.stderr.isatty() else 5,
        disable=not logger.isEnabledFor(logging.INFO),
    )
