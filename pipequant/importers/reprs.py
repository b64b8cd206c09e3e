"""Reads what Python printed for a value or an estimator, as text. Nothing is ever evaluated."""

import re
from collections.abc import Collection, Mapping

ADDRESS = r" at 0x[0-9a-fA-F]+"

_NO_ESTIMATOR = {"passthrough", "drop", "none"}
_CALL = re.compile(r"(?:\w+\.)*_?([A-Z]\w+)\((|(?:\w+=|['\"\d\[<.-]|[A-Z][a-z]\w*\().*)\)(#\d+)?", re.DOTALL)
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[(\[{}\]),]""")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\s*\n\s*", " "),
        (r"\b(?:np|numpy)\.(?:float|u?int|str|bool)\w*\(([^()]*)\)", r"\1"),
        (r"\b(?:np|numpy)\.(True|False)_", r"\1"),
        (rf"<function (?:[\w<>]+\.)*(\w+){ADDRESS}>", r"\1"),
        (rf"<function \S*<lambda>({ADDRESS})>", r"lambda\1"),
        (r"<class '(?:[\w<>]+\.)*(\w+)'>", r"\1"),
        (rf"<(?:[\w<>]+\.)*(\w+) object({ADDRESS})>", r"\1()\2"),
        (r"(?<=\d), *(?=[\d-][\d.,\s-]*[)\]])", ", "),
    )
]


def text_of(value: object) -> str:
    """A live value as a log would hold it."""
    return str(value) if isinstance(value, str) or getattr(value, "shape", None) == () else repr(value)


def tidy(text: str) -> str:
    """One spelling for a repr, whatever its line breaks and NumPy wrappers. Functions become their names."""
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def are_estimators(values: Collection[str]) -> bool:
    """Whether these are what a pipeline's step is swapped between."""
    others = [value for value in values if value.casefold() not in _NO_ESTIMATOR]
    return all(map(_CALL.fullmatch, others)) and any(value.casefold() != "none" for value in values)


def items(text: str) -> list[str]:
    """The parts of `text` between commas that stand outside all brackets and quotes."""
    parts, depth, start = [], 0, 0
    for token in _TOKEN.finditer(text):
        mark = token[0]
        depth += (mark in "([{") - (mark in ")]}")
        if mark == "," and depth == 0:
            parts.append(text[start : token.start()])
            start = token.end()
    return [part.strip() for part in (*parts, text[start:]) if part.strip()]


def entries(text: str, prefix: str = "") -> dict[str, str]:
    """A printed or JSON dictionary's keys and values; empty if `text` is none. A `prefix` joins nested keys too."""
    found: dict[str, str] = {}
    for item in items(text[1:-1]) if text.startswith("{") and text.endswith("}") else ():
        if pair := re.fullmatch(r"""(['"])(.*?)\1\s*:\s*(.*)""", item, re.DOTALL):
            inner = entries(pair[3], f"{prefix}{pair[2]}.") if prefix else {}
            found |= inner or {prefix + pair[2]: _unquoted(tidy(pair[3]))}
    return found


def _unquoted(text: str) -> str:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    return "None" if text == "null" else text


def algorithm_names(searched: Mapping[str, Collection[str]]) -> dict[str, str]:
    """A name for each printed estimator, given the parameters that were searched on it.

    The printed value of a searched parameter is whatever was set last, so it is dropped. The name is the
    class, with those of the other arguments that tell two settings of one class apart.
    """
    calls = {text: call for text in searched if (call := _CALL.fullmatch(text))}
    fixed = {text: _fixed_arguments(call[2], searched[text]) for text, call in calls.items()}
    names = {text: text for text in searched}
    for text, call in calls.items():
        shared = set.intersection(*(set(fixed[other]) for other in calls if calls[other][1] == call[1]))
        telling = ", ".join(argument for argument in fixed[text] if argument not in shared)
        names[text] = call[1] + (f"({telling})" if telling else "") + (call[3] or "")
    return names


def _fixed_arguments(arguments: str, searched: Collection[str]) -> list[str]:
    kept = []
    for argument in items(arguments):
        name, _, value = argument.partition("=")
        inner = [path.removeprefix(f"{name}__") for path in searched if path.startswith(f"{name}__")]
        if inner and (call := _CALL.fullmatch(value)):
            argument = f"{name}={call[1]}({', '.join(_fixed_arguments(call[2], inner))})"
        if name not in searched:
            kept.append(argument)
    return kept
