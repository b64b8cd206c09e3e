"""Finds the folders that ship with the package: `sql`, `tables` and `data`."""

from pathlib import Path


def shipped(folder: str) -> Path:
    """The folder inside an installed wheel, or the checkout's own in an editable install."""
    package = Path(__file__).parent
    installed = package / f"_{folder}"
    return installed if installed.is_dir() else package.parent / folder
