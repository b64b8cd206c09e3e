"""The command line: parses arguments, calls the API function of the same name, prints."""

import argparse
import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from pipequant import __version__
from pipequant.cli.asking import run_asking
from pipequant.errors import PipequantError
from pipequant.notes import logger

# Each module has `register(commands)`, and imports nothing heavy until its command runs.
_MODULES = (
    "report",
    "grid",
    "analysis",
    "importing",
    "replay",
    "estimate",
    "diagnose",
    "predict",
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pipequant",
        description="Find which step, algorithm or hyperparameter of a pipeline costs the most error.",
        epilog="Start with: pipequant demo",
    )
    parser.add_argument("--version", action="version", version=f"pipequant {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _MODULES:
        import_module(f"pipequant.cli.{name}").register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    atexit.register(gc.freeze)  # spares the collections at exit, a tenth of a short command's time
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # names may hold letters that the locale lacks
    words = list(map(str, sys.argv[1:] if argv is None else argv))
    args = build_parser().parse_args(words)
    level = logger.level
    logger.setLevel(logging.WARNING if args.quiet else logging.INFO)
    try:
        run_asking(build_parser, args, words)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (PipequantError, OSError) as problem:
        print(f"pipequant: {problem}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("pipequant: interrupted.", file=sys.stderr)
        return 130
    finally:
        logger.setLevel(level)
    return 0
