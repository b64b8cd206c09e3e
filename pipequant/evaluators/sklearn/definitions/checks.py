"""Checks, before any fit, that a pipeline's steps fit together, and suit the scores and arguments of the run."""

from typing import Any

from sklearn.utils import get_tags

from pipequant.errors import PipequantError, unknown
from pipequant.evaluators.sklearn.arguments import FitArguments, takes_weights
from pipequant.evaluators.sklearn.definitions.definition import Steps, links
from pipequant.evaluators.sklearn.fitting import is_sampler
from pipequant.evaluators.sklearn.learners import lacks_probabilities, task_of
from pipequant.evaluators.sklearn.scores import Scores
from pipequant.evaluators.values import located
from pipequant.notes import note

_KINDS = {
    "classification": "a classifier",
    "regression": "a regressor",
    "unsupervised": "an estimator that is neither",
}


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
        (one, first), (other, second) = list(tasks.items())[:2]
        raise PipequantError(
            f"The last step mixes {_KINDS[one]} ({first}) and {_KINDS[other]} ({second}). "
            "Keep one kind, and derive a class of your own from ClassifierMixin or RegressorMixin."
        )
    return next(iter(tasks))


def check_scoring(steps: Steps, scores: Scores) -> None:
    """Refuse a learner that nothing would score, and name those whose `loss` stays empty."""
    learners = learners_of(steps)
    for name, learner in learners.items():
        if scores.task == "unsupervised" and not scores.can_score(learner):
            raise PipequantError(
                f"{name} is no classifier or regressor, and these scores don't fit it. Put the learners last, "
                "derive a class of your own from ClassifierMixin or RegressorMixin, or give scoring=, "
                "a function of (model, X) or (model, X, y)."
            )
    lacking = [name for name, learner in learners.items() if lacks_probabilities(learner)]
    if scores.task == "classification" and lacking and not scores.needs_probabilities:
        note(
            f"loss and brier stay empty for {', '.join(lacking)}: probabilities would take six fits in place "
            "of one. To have them, add loss to the scoring."
        )


def check_arguments(steps: Steps, arguments: FitArguments) -> None:
    """Refuse arguments of `fit` that can reach no estimator, and name the learners that take no weights."""
    for key in arguments.named:
        if "__" in key and (step := key.partition("__")[0]) not in steps:
            raise unknown(f"step in fit_params' {key!r}:", step, steps)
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
