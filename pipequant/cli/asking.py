"""Runs a command, and puts its questions to the user: in a terminal as prompts, elsewhere as a message."""

import re
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from pipequant.errors import Blank, PipequantError, Question, option_words

Answer = str | bool | list[str]
_OF_EVERY_COMMAND = {"metric", "maximize"}


def run_asking(parser: Callable[[], ArgumentParser], args: Namespace, words: list[str]) -> None:
    """Run the command that `words` spell and `args` hold, again after each answer."""
    try:
        args.run(args)
    except Question as question:
        command = _answering_command(question, args, words)
        can_ask = question.blanks and sys.stdin.isatty() and sys.stderr.isatty()
        if not (can_ask and (answers := option_words(_pick(question)))):
            raise PipequantError(question.commands(["pipequant", *command])) from None
        commands = [[*command, *answers]]
        if command is not words:  # the analysis goes on with the imported table
            commands.append([command[-1] if word == question.source else word for word in words])
        for command in commands:
            _say(f"\nTo repeat this: {shlex.join(['pipequant', *command])}\n")
            run_asking(parser, parser().parse_args(command), command)


def _answering_command(question: Question, args: Namespace, words: list[str]) -> list[str]:
    """The command as it was typed or, if that lacks the options which answer the question, an import."""
    needed = {blank.keyword for blank in question.blanks}.union(*(keywords for _, keywords in question.ways))
    if words[0] == "import" or question.source is None or needed <= _OF_EVERY_COMMAND:
        return words
    given = {
        name: value for name in sorted(_OF_EVERY_COMMAND) if (value := getattr(args, name, None)) is not None
    }
    source = Path(question.source)
    stem = f"{source.stem}-imported" if source.suffix == ".parquet" else source.resolve().stem
    return ["import", question.source, *option_words(given), "-o", f"{stem}.parquet"]


def _pick(question: Question) -> dict[str, Answer]:
    _say("\n".join([question.doubt, "", *question.listing(numbered=True), ""]))
    names = list(question.candidates)
    if names:
        _say("Answer with numbers or names from this list.")
    answers: dict[str, Answer] = {}
    taken: list[str] = []
    for blank in question.blanks:
        if blank.keyword == "maximize":
            answers["maximize"] = _pick_direction(blank)
        elif left := [name for name in blank.candidates if name not in taken]:
            answers[blank.keyword] = picked = _pick_names(blank, names, left)
            taken += picked
    return answers


def _pick_direction(blank: Blank) -> bool:
    while (reply := _ask(f"{blank.prompt} [h/l]").lower()) not in ("h", "higher", "l", "lower"):
        _say("  Type h for higher, or l for lower.")
    return reply.startswith("h")


def _pick_names(blank: Blank, listed: list[str], left: list[str]) -> list[str]:
    """`listed` has the numbered names, and `left` those of them that this blank can take."""
    by_word = {name.casefold(): name for name in left} | {str(listed.index(name) + 1): name for name in left}
    may_skip = blank.many or blank.optional
    while True:
        reply = _ask(f"{blank.prompt} [Enter for none]" if may_skip else blank.prompt).casefold()
        parts = [part.strip() for part in reply.split(",")]
        if not set(parts) <= by_word.keys():
            parts = re.findall(r"[^\s,]+", reply)
        if strangers := [part for part in parts if part not in by_word]:
            _say(f"  {strangers[0]!r} is not among those left: {', '.join(left[:20])}.")
        elif len(parts) == 1 or (blank.many and parts) or (may_skip and not parts):
            return list(dict.fromkeys(by_word[part] for part in parts))
        else:
            _say("  Name one.")


def _ask(prompt: str) -> str:
    print(prompt, end=" ", file=sys.stderr, flush=True)
    if not (reply := sys.stdin.readline()):
        raise KeyboardInterrupt
    return reply.strip()


def _say(text: str) -> None:
    print(text, file=sys.stderr)
