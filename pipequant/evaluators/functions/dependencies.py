"""Records what a step reads besides its arguments: files, the user's modules and environment variables."""

from __future__ import annotations

import glob
import hashlib
import os
import re
import stat
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from pipequant.hashing import LIBRARY_FOLDERS, is_users

_HASHED_BYTES = 16 * 2**20
_TEXT_LENGTH = 4096
_SYSTEM = (*LIBRARY_FOLDERS, "/proc/", "/sys/", "/dev/")


@dataclass
class Reads:
    files: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)

    def stamps(self, known_modules: Collection[str]) -> dict[str, str]:
        """The state of all that was read, and of the user's other modules. A file that it wrote is no input."""
        modules = (each for name, each in list(sys.modules.items()) if name not in known_modules)
        sources = {file for each in modules if (file := _source(each)) and is_users(each)}
        files = {each for each in self.files - self.written if not each.startswith(_SYSTEM)}
        return {name: stamp(name) for name in (*sources, *files, *(f"${each}" for each in self.variables))}


_recording: list[Reads] = []


@contextmanager
def recorded(reads: Reads) -> Iterator[None]:
    """Add to `reads` what Python code reads in this block. `named_files` stands in for compiled code."""
    _listen()
    _recording.append(reads)
    try:
        yield
    finally:
        _recording.pop()


def named_files(texts: Collection[str]) -> set[str]:
    """The files that these texts name: alone, inside a query, by a pattern, or as a folder and a name."""
    words = {word for each in texts for word in (each, *re.findall(r"[^\s'\"(),]+", each[:_TEXT_LENGTH]))}
    words = {each for each in words if len(each) < _TEXT_LENGTH and "\0" not in each}
    folders = ["", *filter(os.path.isdir, words)]
    paths = {*words, *(os.path.join(folder, each.lstrip("/")) for folder in folders for each in words)}
    matches = (found for each in paths if "*." in each for found in glob.iglob(each))
    return {os.path.abspath(each) for each in (*paths, *matches) if os.path.isfile(each)}


def chosen_files(values: Collection[str], texts: Collection[str]) -> set[str]:
    """The files that a hyperparameter's values name, with or without the suffix, here or in a folder in `texts`."""
    folders = {"", *filter(os.path.isdir, {part for each in texts for part in (each, os.path.dirname(each))})}
    names = [each for each in values if 0 < len(each) < _TEXT_LENGTH and "\0" not in each]
    stems = [glob.escape(os.path.join(folder, each)) for folder in folders for each in names]
    found = (file for stem in stems for pattern in (stem, f"{stem}.*") for file in glob.iglob(pattern))
    return set(filter(os.path.isfile, found))


def stamp(name: str) -> str:
    """A file's or a `$VARIABLE`'s present state. A large file goes by its size and time of change."""
    if name.startswith("$"):
        return hashlib.sha256(repr(os.environ.get(name[1:])).encode()).hexdigest()
    try:
        status = os.stat(name)
        if not stat.S_ISREG(status.st_mode):
            return "no file"
        if status.st_size > _HASHED_BYTES:
            return f"{status.st_size} {status.st_mtime_ns}"
        with open(name, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return "absent"


def _source(module: Any) -> str | None:
    file = vars(module).get("__file__") if type(module) is type(sys) else None
    return file if isinstance(file, str) and not file.startswith(_SYSTEM) else None


@cache
def _listen() -> None:
    """Once per worker process, as an audit hook can't be removed."""

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _recording and not isinstance(arguments[0], int):
            path, _, flags = arguments
            reads = _recording[-1]
            seen = reads.written if flags & (os.O_WRONLY | os.O_RDWR) else reads.files
            if not (name := os.path.abspath(os.fsdecode(path))).endswith(".pyc"):
                seen.add(name)

    class Environment(type(os.environ)):  # type: ignore[misc]
        def __getitem__(self, name: str) -> str:
            caller = sys._getframe(1)
            while caller.f_back and caller.f_code.co_name in ("get", "getenv", "__contains__"):
                caller = caller.f_back
            if _recording and not caller.f_code.co_filename.startswith((*_SYSTEM, "<frozen")):
                _recording[-1].variables.add(name)
            return super().__getitem__(name)

    sys.addaudithook(on_event)
    os.environ.__class__ = Environment
