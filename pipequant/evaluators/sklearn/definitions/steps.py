"""Reads a pipeline's steps from a dictionary, and checks that they fit together."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from importlib.util import find_spec
from typing import Any

from pipequant.errors import PipequantError
from pipequant.evaluators.sklearn import private
from pipequant.evaluators.sklearn.definitions.definition import Definition
from pipequant.evaluators.sklearn.definitions.param_grid import Steps, name_among
from pipequant.evaluators.sklearn.definitions.syntax import define, links
from pipequant.evaluators.sklearn.fitting import is_sampler, task_of
from pipequant.evaluators.values import located
from pipequant.notes import note

_KINDS = {
    "classification": "a classifier",
    "regression": "a regressor",
    "unsupervised": "an estimator that is neither",
}


def defined(source: Mapping[str, Any]) -> Steps:
    steps: Steps = {}
    for step, algorithms in source.items():
        if not isinstance(algorithms, Mapping):
            templates: dict[str, Any] = {}
            with located(step):
                found = [define(each) for each in (algorithms if type(algorithms) is list else [algorithms])]
            steps[step] = {}
            for each in found:
                templates = dict.fromkeys(templates, "taken")
                steps[step][name_among(templates, each.template)] = each
            continue
        if "use" in algorithms:
            raise PipequantError(f"[{step}] names no algorithm. Head each table with [{step}.NAME].")
        steps[step] = {}
        for name, spec in algorithms.items():
            with located(f"[{step}.{name}]"):
                if isinstance(spec, Mapping) and "if_installed" in spec:
                    spec = dict(spec)
                    if not find_spec(package := spec.pop("if_installed")):
                        note(f"Left out [{step}.{name}], as {package} is not installed.")
                        continue
                steps[step][name] = define(spec)
    return steps


def checked_task(steps: Steps) -> str:
    """Check that transformers lead up to learners of one kind, and say which."""
    if not steps:
        raise PipequantError("The pipeline has no steps. Add one table per algorithm, as in [learner.svm].")
    tasks = {}
    for index, (step, algorithms) in enumerate(steps.items(), 1):
        if all(each.naive for each in algorithms.values()):
            raise PipequantError(f"Step {step!r} has no regular algorithm. Add one that is not naive.")
        for name, definition in algorithms.items():
            with located(f"[{step}.{name}]"):
                _check_spelling(definition)
                chain = links(definition.example())
                if index == len(steps):
                    if not chain:
                        raise PipequantError("The last step can't be 'passthrough'. Put the learners last.")
                    tasks[task_of(chain.pop())] = name
                for each in chain:
                    if not hasattr(each, "transform") and not is_sampler(each):
                        raise PipequantError(
                            f"{type(each).__name__} has no `transform`, so nothing can follow it. "
                            "Steps run in the order in which they first appear: put the learners last."
                        )
    if len(tasks) > 1:
        (one, first), (other, second) = list(tasks.items())[:2]
        raise PipequantError(
            f"The last step mixes {_KINDS[one]} ({first}) and {_KINDS[other]} ({second}). "
            "Keep one kind, and derive a class of your own from ClassifierMixin or RegressorMixin."
        )
    return next(iter(tasks))


def _check_spelling(definition: Definition) -> None:
    """Name a word that is nearly one of a parameter's options. Other bad values show when they are fitted."""
    example = definition.example()
    if not (private.TESTED and hasattr(example, "get_params")):
        return
    parameters = example.get_params()
    searched = {each.path: each.values for each in definition.searched.values()}
    for path, value in parameters.items():
        owner, _, name = path.rpartition("__")
        for word in searched.get(path, [value]):
            if isinstance(word, str):
                _check_word(name, word, private.word_options(parameters[owner] if owner else example, name))


def _check_word(name: str, word: str, options: list[str] | None) -> None:
    if options is None or word in options:
        return
    if re.fullmatch(r"true|false|[-+]?[\d.]+(e[-+]?\d+)?", word.strip(), re.IGNORECASE):
        raise PipequantError(f"{name} can't be the text {word!r}. Write it without quotes.")
    if nearest := get_close_matches(word.lower(), options, n=1):
        raise PipequantError(f"{name} can't be {word!r}. Did you mean {nearest[0]!r}?")
    if word.lower() in ("none", "null"):
        raise PipequantError(f"{name} can't be {word!r}. Did you mean 'None'?")
