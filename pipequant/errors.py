"""The one exception for input that the user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches

_NAMES_SHOWN = 20


class PipequantError(ValueError):
    """Bad input. The message names the cause and the remedy; the command line prints it alone."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> PipequantError:
    """The error for a name that does not exist, with the nearest and the valid ones."""
    names = list(valid)
    folded = {each.casefold(): each for each in names}
    nearest = get_close_matches(str(name).casefold(), folded, n=1)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    choices = f" Choose from: {', '.join(names[:_NAMES_SHOWN])}{more}." if names else ""
    return PipequantError(f"Unknown {kind} {name!r}.{hint}{choices}")
