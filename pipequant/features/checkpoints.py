"""Pins a model's name or folder to one set of weights, which the cache's key can name."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from pipequant.errors import PipequantError


def folder_digest(folder: Path) -> str:
    if not (folder / "config.json").is_file():
        raise PipequantError(f"{folder} has no config.json. Name the folder that `save_pretrained` wrote.")
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    return files_digest(file for file in files if "/." not in f"/{file.relative_to(folder).as_posix()}")


def files_digest(files: Iterable[Path]) -> str:
    digests = (_file_digest(file, file.stat().st_size, file.stat().st_ctime_ns) for file in files)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:32]


@cache
def _file_digest(file: Path, *stamp: int) -> bytes:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").digest()


@cache
def commit_of(name: str, revision: str | None) -> str:
    """A branch stands for the commit that was downloaded from it last, so it needs a connection only once."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        known = try_to_load_from_cache(name, "config.json", revision=revision)
        config = known if isinstance(known, str) else hf_hub_download(name, "config.json", revision=revision)
        return Path(config).parent.name
    except Exception as problem:  # the Hub's client raises many types
        raise PipequantError(
            f"{name} is no folder, and could not be fetched from the Hugging Face Hub"
            f"{f' at revision {revision}' if revision else ''} ({type(problem).__name__}). "
            "Check the name and the connection, log in if the model is gated, or name a folder with its files."
        ) from problem
