"""Ranked advice: where the error lies (EC), joined with what the verdict says would help."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import polars as pl

from pipequant.space import Configuration
from pipequant.studies.diagnosing.knobs import (
    FEATURES,
    NETWORK,
    POLYNOMIAL,
    REGULARISATION,
    Knob,
    is_limit,
    knob_for,
    usual_knobs,
)
from pipequant.studies.diagnosing.verdict import Reading, Verdict

if TYPE_CHECKING:
    from pipequant.studies.diagnosing.outlook import Outlook

# By family, the action that makes a model stiffer (-1) or more flexible (1), and its opening words.
_ACTIONS = {
    (REGULARISATION, -1): ("more regularisation", "Regularise more"),
    (REGULARISATION, 1): ("less regularisation", "Regularise less"),
    (FEATURES, -1): ("fewer features", "Use fewer features"),
    (FEATURES, 1): ("more features", "Use more features"),
    (POLYNOMIAL, -1): ("fewer polynomial terms", "Use fewer polynomial terms"),
    (POLYNOMIAL, 1): ("polynomial terms", "Add polynomial terms"),
    (NETWORK, -1): ("smaller network", "Shrink the network"),
    (NETWORK, 1): ("larger network", "Enlarge the network"),
}
_NONLINEAR = re.compile("tree|forest|boost|xgb|lgbm|neighbou?r|knn|mlp|poly|spline|gaussianprocess")
_SCHEMA = {"action": pl.String, "step": pl.String, "hyperparameter": pl.String, "advice": pl.String}


class _Rank(IntEnum):
    SWITCH = 0
    MEASURED = 1  # backed by a figure, and ordered by it
    LIKELY = 2  # follows from the verdict
    MINOR = 3


@dataclass(frozen=True)
class Findings:
    verdict: Verdict
    reading: Reading
    path: dict[str, str]
    configuration: Configuration
    estimators: dict[str, list[str]]
    tried: dict[str, str]
    """By step, the names of its regular algorithms, joined and in lower case."""
    kind: str | None
    contributions: pl.DataFrame
    """EC of the steps and of the path's hyperparameters, the largest first."""
    curves: pl.DataFrame
    """The validation curves of the configuration's own hyperparameters."""
    better: str | None
    """The table's best configuration, if it beats the diagnosed one."""
    outlook: Outlook | None
    classes: pl.DataFrame | None

    @property
    def directions(self) -> list[int]:
        """1 if the model should be more flexible, and -1 if it should be stiffer."""
        return [1] * self.verdict.bias + [-1] * self.verdict.variance


@dataclass(frozen=True)
class _Advice:
    rank: _Rank
    action: str
    text: str
    gain: float = 0.0
    step: str | None = None
    hyperparameter: str | None = None


def advise(found: Findings) -> pl.DataFrame:
    items = [*_switch(found), *_component(found), *_searched(found), *_more_data(found)]
    items += _unsearched(found)
    items += [each for each in _general(found) if each.action not in {other.action for other in items}]
    items += _errors(found)
    items.sort(key=lambda each: (each.rank, -each.gain))
    rows = [(each.action, each.step, each.hyperparameter, each.text) for each in items]
    return pl.DataFrame(rows, _SCHEMA, orient="row").with_row_index("rank", 1).cast({"rank": pl.Int64})


def _switch(found: Findings) -> Iterator[_Advice]:
    if found.better:
        text = f"Switch to the table's best, {found.better}, with {found.reading.metric} {found.reading.best:.4g}."
        yield _Advice(_Rank.SWITCH, "switch", text)


def _component(found: Findings) -> Iterator[_Advice]:
    """The step that contributes most and, on the diagnosed path, the hyperparameter that does."""
    steps, own = (
        found.contributions.filter(pl.col("ec") > 0, level=level).to_dicts()[:1]
        for level in ("step", "hyperparameter")
    )
    tuning = [f"{row['algorithm']}.{row['hyperparameter']} (EC {row['ec']:.3g})" for row in own]
    for row in steps:
        text = (
            f"Work on the step {row['step']}: its choice of algorithm contributes most (EC {row['ec']:.3g})"
        )
        faint = row["ec"] <= (row.get("noise_floor") or 0)
        text += f", though no more than noise could ({row['noise_floor']:.3g})." if faint else "."
        text += "" if faint else _next_candidates(found, row["step"])
        text += "".join(f" On this path, the hyperparameter that matters most is {each}." for each in tuning)
        yield _Advice(_Rank.MINOR if faint else _Rank.MEASURED, "component", text, row["ec"], row["step"])
    for row in own if not steps else ():
        text = f"Work on {tuning[0]}: it contributes most on this path, and no step's choice contributes."
        rank = _Rank.MEASURED if row["ec"] > (found.reading.validation_se or 0) else _Rank.MINOR
        yield _Advice(rank, "component", text, row["ec"], row["step"], row["hyperparameter"])


def _next_candidates(found: Findings, step: str) -> str:
    is_simple = {"Haralick", "Pixels", "PerImage"}.intersection(found.estimators.get(step, []))
    if is_simple and not re.search("vgg|inception", found.tried[step]):
        return f" Try a pretrained network against {found.path[step]}, such as pipequant.features.VGG16."
    return f" Try more algorithms against {found.path[step]}."


def _searched(found: Findings) -> Iterator[_Advice]:
    """For each of the configuration's hyperparameters: the way that the verdict points, and the grid's edge."""
    for column, value in found.configuration.items():
        if column in found.path:
            continue
        step, algorithm, name = column.split("__", 2)
        knob = knob_for(name, algorithm, found.estimators.get(step, []))
        curve = found.curves.filter(step=step, hyperparameter=name).to_dicts()
        edge, slope = _edge(curve, found.reading.sign)
        label = f"{algorithm}.{name}"
        remedies = [
            each
            for direction in (found.directions if knob else ())
            if knob and (each := _remedy(found, knob, direction, (step, name, label, value), curve))
        ]
        yield from remedies
        if edge and not (knob and edge * knob.flexible in found.directions):
            noise = found.reading.validation_se or 0
            size = f"the last step that way gained {slope:.2g}" + (
                ", within the noise" if slope <= noise else ""
            )
            text = f"Extend the grid: {_at_edge(label, curve, edge)}, and {size}."
            yield _Advice(
                _Rank.MEASURED if slope > noise else _Rank.MINOR, "extend grid", text, slope, step, name
            )


def _edge(curve: list[dict[str, Any]], sign: int) -> tuple[int, float]:
    """-1 or 1 if the lowest or highest value beats all others, else 0; and by how much it beats its neighbour."""
    errors = [sign * each["validation"] for each in curve]
    for side, end, neighbour in ((-1, 0, 1), (1, -1, -2)) if curve else ():
        is_open = not is_limit(curve[end]["hyperparameter"], curve[end]["label"], side)
        if is_open and errors[end] == min(errors) < errors[neighbour]:
            return side, errors[neighbour] - errors[end]
    return 0, 0.0


def _at_edge(label: str, curve: list[dict[str, Any]], edge: int) -> str:
    end = curve[0 if edge < 0 else -1]["label"]
    return f"the best {label} ({end}) is on the {'lower' if edge < 0 else 'upper'} edge of its grid"


def _remedy(
    found: Findings, knob: Knob, direction: int, where: tuple[str, str, str, Any], curve: list[dict[str, Any]]
) -> _Advice | None:
    """None where the table shows that this way was tried and does not help."""
    step, name, label, value = where
    way, sign = direction * knob.flexible, found.reading.sign
    action, opening = _ACTIONS[knob.family, direction]
    move = f"{opening}: {'raise' if way > 0 else 'lower'} {label}"
    at = next((index for index, each in enumerate(curve) if each["chosen"]), None)
    beyond = [] if at is None else curve[at + 1 :] if way > 0 else curve[:at]
    edge, slope = _edge(curve, sign)
    if beyond:
        best = min(beyond, key=lambda each: sign * each["validation"])
        gain = sign * (found.reading.validation - best["validation"])
        text = f"{move} from {value} to {best['label']}, which gives {found.reading.metric} {best['validation']:.4g}"
        text += f"; {_at_edge(label, curve, edge)}, so try beyond it too." if edge == way else "."
        return _Advice(_Rank.MEASURED, action, text, gain, step, name) if gain > 0 else None
    if is_limit(name, value, way):
        return None
    if edge == way:
        return _Advice(
            _Rank.MEASURED,
            action,
            f"{move} beyond {value}, its best value, which is on the edge of its grid.",
            slope,
            step,
            name,
        )
    return _Advice(_Rank.LIKELY, action, f"{move} from {value}.", 0, step, name)


def _unsearched(found: Findings) -> list[_Advice]:
    """Hyperparameters that the estimators have and the pipeline does not search."""
    items = []
    for step, classes in reversed(found.estimators.items()):
        searched = {each.rpartition("__")[2] for each in found.configuration if each.startswith(f"{step}__")}
        knobs = [(name, knob) for name, knob in usual_knobs(classes) if name not in searched]
        for direction in found.directions:
            for family in dict.fromkeys(knob.family for _, knob in knobs):
                moves = [
                    f"{'higher' if direction * knob.flexible > 0 else 'lower'} {found.path[step]}.{name}"
                    for name, knob in knobs
                    if knob.family == family
                    and (direction < 0 or name not in ("min_samples_leaf", "max_depth", "max_features"))
                ]
                action, opening = _ACTIONS[family, direction]
                if moves:
                    text = f"{opening}: search a {' or a '.join(moves)}, which the pipeline now leaves fixed."
                    items.append(_Advice(_Rank.LIKELY, action, text, 0, step))
    return items


def _more_data(found: Findings) -> Iterator[_Advice]:
    outlook = found.outlook
    if outlook and outlook.helps and found.verdict.name != "high bias":
        rank = _Rank.MEASURED if found.verdict.variance else _Rank.MINOR
        text = f"Get more data: twice as much should improve {outlook.metric} by about {outlook.gain:.2g}."
        yield _Advice(rank, "more data", text, outlook.gain if outlook.metric == found.reading.metric else 0)
    elif found.verdict.variance and outlook:
        text = "Get much more data: it narrows such a gap in the end, though the learning curve shows no gain yet."
        yield _Advice(_Rank.MINOR, "more data", text)
    elif found.verdict.variance:
        yield _Advice(
            _Rank.LIKELY, "more data", "Get more data, which narrows the gap between training and validation."
        )


def _general(found: Findings) -> Iterator[_Advice]:
    """Remedies for which the pipeline has no hyperparameter yet."""
    last = list(found.path)[-1]
    names = " ".join(
        [*found.path.values(), *(each for classes in found.estimators.values() for each in classes)]
    )
    if found.verdict.variance:
        text = "Use fewer features: add a step that selects or compresses them, such as SelectKBest or PCA."
        yield _Advice(_Rank.LIKELY, "fewer features", text)
        text = f"Regularise more: give the step {last} an algorithm with a penalty or a size limit to search."
        if not any(knob.family == REGULARISATION for _, knob in usual_knobs(found.estimators.get(last, []))):
            yield _Advice(_Rank.LIKELY, "more regularisation", text, 0, last)
    if found.verdict.bias:
        richer = {"images": "a richer extractor", "text": "longer or character n-grams"}.get(
            found.kind or "", "new measurements"
        )
        remedies = [_Advice(_Rank.LIKELY, "more features", f"Use more features, such as {richer}.")]
        if found.kind != "text" and not _NONLINEAR.search(names.lower()):
            # Where nonlinear learners were tried and lost, curvature is the less likely lack.
            lost = not found.better and bool(_NONLINEAR.search(found.tried[last]))
            text = f"Add polynomial terms (PolynomialFeatures) ahead of {found.path[last]}"
            text += "." if lost else ", or a nonlinear learner."
            remedies.insert(int(lost), _Advice(_Rank.LIKELY, "polynomial terms", text))
        yield from remedies


def _errors(found: Findings) -> Iterator[_Advice]:
    if found.verdict.overconfident:
        text = "If the probabilities matter, calibrate them (CalibratedClassifierCV); the labels are good already."
        yield _Advice(_Rank.LIKELY, "calibrate", text)
    for row in (
        found.classes.filter(pl.col("errors") > 0).head(1).to_dicts() if found.classes is not None else ()
    ):
        text = (
            f"Look at the mistakes on the class {row['class']}: {row['errors']:,} of its {row['rows']:,} validation "
            f"rows are wrong, most often as {row['confused_with']}. Check their labels, and what they share."
        )
        yield _Advice(_Rank.MINOR, "inspect mistakes", text)
