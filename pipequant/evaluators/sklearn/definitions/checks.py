"""Checks, before any fit, that a pipeline's steps fit together, and suit the arguments of the run."""

from typing import Any

from sklearn.utils import get_tags

from pipequant.errors import PipequantError, check_known
from pipequant.evaluators.sklearn.arguments import FitArguments, takes_weights
from pipequant.evaluators.sklearn.definitions.definition import Steps, links
from pipequant.evaluators.sklearn.fitting import is_sampler
from pipequant.evaluators.sklearn.learners import task_of
from pipequant.evaluators.values import located
from pipequant.notes import note


def checked_task(steps: Steps) -> str:
    """Check that transformers lead up to learners of one kind, and say which."""
    tasks = {}
    for index, (step, algorithms) in enumerate(steps.items(), 1):
        for name, definition in algorithms.items():
            with located(f"[{step}.{name}]"):
                chain = links(definition.example())
                if index == len(steps):
                    if not chain:
                        raise PipequantError("The last step can't be 'passthrough'. Put the learners last.")
                    tasks[task_of(chain.pop())] = name
                for link in chain:
                    if not hasattr(link, "transform") and not is_sampler(link):
                        raise PipequantError(
                            f"{type(link).__name__} has no `transform`, so nothing can follow it. "
                            "Steps run in the order in which they first appear: put the learners last."
                        )
    if len(tasks) > 1:
        raise PipequantError(
            f"The last step mixes {' and '.join(f'{task} ({name})' for task, name in tasks.items())}. "
            "Keep one kind, and derive a class of your own from ClassifierMixin or RegressorMixin."
        )
    return next(iter(tasks))


def check_arguments(steps: Steps, arguments: FitArguments) -> None:
    """Refuse arguments of `fit` that can reach no estimator, and name the learners that take no weights."""
    for key in arguments.named:
        if "__" in key:
            check_known(f"step in fit_params' {key!r}:", steps, key.partition("__")[0])
    if arguments.weights is None:
        return
    for algorithms in steps.values():
        for name, definition in algorithms.items():
            if any(map(_invents_rows, links(definition.example()))):
                raise PipequantError(
                    f"{name} makes new training rows, which have no weights. Drop it or the weights."
                )
    for name, learner in learners_of(steps).items():
        if not takes_weights(learner):
            note(f"{name} takes no weights. It is fitted without them, and scored with them.")


def learners_of(steps: Steps) -> dict[str, Any]:
    return {name: links(definition.example())[-1] for name, definition in [*steps.values()][-1].items()}


def _invents_rows(estimator: Any) -> bool:
    """Whether imbalanced-learn declares that a sampler, such as SMOTE, does more than pick rows."""
    tags = hasattr(estimator, "__sklearn_tags__") and getattr(get_tags(estimator), "sampler_tags", None)
    return is_sampler(estimator) and not getattr(tags, "sample_indices", True)
