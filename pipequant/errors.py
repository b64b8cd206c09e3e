"""The exceptions for input that the user can mend, or must explain, and the checks that many options share."""

import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from numbers import Integral

_NAMES_SHOWN, _CANDIDATES_SHOWN = 20, 60
_FLAGS = {"steps": "step", "hyperparameters": "hyperparameter"}


class PipequantError(ValueError):
    """Bad input. The message names the cause and the remedy; the command line prints it alone."""


Keywords = Mapping[str, str | bool | Sequence[str]]
Way = tuple[str, Keywords]
"""When a reading is the right one, and the keywords that choose it."""


@dataclass(frozen=True)
class Blank:
    """A keyword of `import_results` for the user to fill in."""

    keyword: str
    prompt: str
    candidates: Mapping[str, str] = field(default_factory=dict)
    """The possible values, each with a description. `maximize` needs none."""
    many: bool = False
    """Whether it takes any number of them, none included."""
    optional: bool = False

    def as_option(self) -> str:
        if self.keyword == "maximize":
            return "--maximize|--minimize"
        option = " ".join(option_words({self.keyword: "___"}))
        return f"[{option}]" if self.many or self.optional else option


class Question(PipequantError):
    """The input can be read in several ways. The user must choose among `ways`, or fill in `blanks`."""

    source: str | None = None
    """The log or sheet that it is about, if an import can answer it."""

    def __init__(self, doubt: str, ways: Sequence[Way] = (), blanks: Sequence[Blank] = ()) -> None:
        super().__init__(doubt, ways, blanks)
        self.doubt, self.ways, self.blanks = doubt, ways, blanks

    @property
    def candidates(self) -> dict[str, str]:
        """Those of all blanks. A later blank has the longer list, and so gives the order."""
        return {name: text for blank in reversed(self.blanks) for name, text in blank.candidates.items()}

    def listing(self, *, numbered: bool = False) -> list[str]:
        shown = list(self.candidates.items())[:_CANDIDATES_SHOWN]
        width, lines = max((len(name) for name, _ in shown), default=0), []
        for number, (name, description) in enumerate(shown, 1):
            lines.append(f"{f'{number:>3}' if numbered else ''}  {name:<{width}}  {description}")
        if hidden := len(self.candidates) - len(shown):
            lines.append(f"  and {hidden:,} more")
        return lines

    def __str__(self) -> str:
        lines = [self.doubt, *self.listing()]
        for when, keywords in self.ways:
            lines.append(
                f"{when}, pass {', '.join(f'{name}={value!r}' for name, value in keywords.items())}."
            )
        if self.blanks:
            blanks = ", ".join(f"{blank.keyword}={'[___]' if blank.many else '___'}" for blank in self.blanks)
            lines += ["Fill in the blanks that apply, beside any keywords that you gave:"]
            lines += [f"  pq.import_results(source, {blanks})"]
        return "\n".join(lines)

    def commands(self, command: Sequence[str]) -> str:
        """The message for the command line: `command` once for each way, or with the blanks."""
        lines = [self.doubt, *self.listing()]
        for when, keywords in self.ways:
            lines += [f"{when}:", f"  {shlex.join([*command, *option_words(keywords)])}"]
        if self.blanks:
            has_lists = any(blank.many for blank in self.blanks)
            lines += [
                f"Fill in the blanks{', repeating an option for each of its columns' if has_lists else ''}:"
            ]
            lines += [f"  {shlex.join(command)} {' '.join(map(Blank.as_option, self.blanks))}"]
        return "\n".join(lines)


def option_words(keywords: Keywords) -> list[str]:
    """Python's keywords as the command line's options."""
    words = []
    for name, given in keywords.items():
        flag = f"--{_FLAGS.get(name, name).replace('_', '-')}"
        if isinstance(given, bool):
            words.append("--minimize" if name == "maximize" and not given else flag)
            continue
        for value in as_list(given):
            words += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
    return words


def unknown(kind: str, name: object, valid: Iterable[str]) -> PipequantError:
    """The error for a name that does not exist, with the nearest and the valid ones."""
    names = list(valid)
    folded = {known.casefold(): known for known in names}
    nearest = get_close_matches(str(name).casefold(), folded, n=1)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    choices = f" Choose from: {', '.join(names[:_NAMES_SHOWN])}{more}." if names else ""
    return PipequantError(f"Unknown {kind} {name!r}.{hint}{choices}")


def check_known(kind: str, valid: Collection[str], *names: object) -> None:
    """Refuse the first of `names` that is not valid. None stands for an option that was not given."""
    for name in names:
        if name not in (None, *valid):
            raise unknown(kind, name, valid)


def check_count(name: str, value: object, least: int = 1) -> None:
    """Refuse a setting that is not a whole number from `least` up."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise PipequantError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def as_list(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())
