"""Counts the money that the user's functions say they have paid."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import SupportsFloat

from pipequant.errors import PipequantError
from pipequant.notes import logger


@dataclass(eq=False)
class Account:
    total: float = 0.0
    run: Account | None = None
    """The account of the whole run, which is charged too."""


_of_call: ContextVar[Account | None] = ContextVar("account", default=None)
_open: list[Account] = []
"""Of the calls under way. A thread that a function starts does not inherit `_of_call`."""
_lock = threading.Lock()


def spend(amount: SupportsFloat) -> None:
    """Say, inside a step or an objective, what it has just paid. Outside a run it does nothing.

    The amount goes into the column `cost`, and counts toward `max_cost` even if the call then fails.
    """
    if not (isinstance(amount, SupportsFloat) and 0 <= float(amount) < math.inf):
        raise PipequantError(f"spend was given {amount!r}. Give a number that is 0 or more.")
    with _lock:
        account = _of_call.get()
        if account is None and _open:
            account, *others = _open
            if others and account.run:
                account = account.run
                _warn_of_thread()
        while account:
            account.total += float(amount)
            account = account.run


@cache
def _warn_of_thread() -> None:
    logger.warning(
        "spend was called in a thread of your own. It counts toward max_cost, but is in no row's cost."
    )


@contextmanager
def charged_to(account: Account) -> Iterator[None]:
    token = _of_call.set(account)
    _open.append(account)
    try:
        yield
    finally:
        _open.remove(account)
        _of_call.reset(token)
