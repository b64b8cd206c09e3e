"""The one exception for input that the user can mend."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches

_NAMES_SHOWN = 20


class PipequantError(ValueError):
    """Bad input. The message names the cause and the remedy; the command line prints it alone."""


Way = tuple[str, Mapping[str, str | Sequence[str]]]
"""When a reading is the right one, and the keywords that choose it."""


class Question(PipequantError):
    """The input can be read in several ways, and the user must say which is meant."""

    def __init__(self, doubt: str, ways: Sequence[Way]) -> None:
        super().__init__(doubt, ways)
        self.doubt, self.ways = doubt, ways

    def __str__(self) -> str:
        return self.doubt + "".join(
            f"\n{when}, pass {', '.join(f'{name}={value!r}' for name, value in keywords.items())}."
            for when, keywords in self.ways
        )

    def commands(self, command: Sequence[str]) -> str:
        """The message for the command line: `command` once for each way, with that way's options added."""
        lines = [self.doubt]
        for when, keywords in self.ways:
            options = [
                word
                for name, value in keywords.items()
                for each in ([value] if isinstance(value, str) else value)
                for word in ([f"--{name}={each}"] if each.startswith("-") else [f"--{name}", each])
            ]
            lines += [f"{when}:", f"  {shlex.join([*command, *options])}"]
        return "\n".join(lines)


def unknown(kind: str, name: object, valid: Iterable[str]) -> PipequantError:
    """The error for a name that does not exist, with the nearest and the valid ones."""
    names = list(valid)
    folded = {each.casefold(): each for each in names}
    nearest = get_close_matches(str(name).casefold(), folded, n=1)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    choices = f" Choose from: {', '.join(names[:_NAMES_SHOWN])}{more}." if names else ""
    return PipequantError(f"Unknown {kind} {name!r}.{hint}{choices}")
