"""A fold's predictions in the form that is stored."""

from pipequant.evaluators.sklearn.fitting import Predicted
from pipequant.table.predictions.outputs import (
    Output,
    Outputs,
    Part,
    classification_output,
    regression_outputs,
)


def outputs_of(predicted: Predicted, parts: list[Part]) -> Outputs:
    return tuple(each for part in parts for each in _of_part(predicted, part))


def _of_part(predicted: Predicted, part: Part) -> Outputs | list[Output]:
    values, labels, decisions = (
        each.get(part) for each in (predicted.values, predicted.labels, predicted.decisions)
    )
    if predicted.classes is None:
        return regression_outputs(part, values)
    if not isinstance(predicted.classes, list):
        return [
            classification_output(
                part, predicted.classes, probabilities=values, decisions=decisions, labels=labels
            )
        ]
    return [
        classification_output(
            part,
            classes,
            probabilities=predicted.values[part][target],
            decisions=None if decisions is None else decisions[:, target],
            labels=predicted.labels[part][:, target],
            target=target,
        )
        for target, classes in enumerate(predicted.classes)
    ]
