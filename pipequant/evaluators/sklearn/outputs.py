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
    values, labels = predicted.values.get(part), predicted.labels.get(part)
    if predicted.classes is None:
        return regression_outputs(part, values)
    if isinstance(predicted.classes, list):
        targets = enumerate(
            zip(predicted.classes, predicted.values[part], predicted.labels[part].T, strict=True)
        )
        return [
            classification_output(part, classes, probabilities=own, labels=column, target=target)
            for target, (classes, own, column) in targets
        ]
    decisions = predicted.decisions.get(part)
    return [
        classification_output(
            part, predicted.classes, probabilities=values, decisions=decisions, labels=labels
        )
    ]
