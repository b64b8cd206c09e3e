"""A pipeline: its space, and the scikit-learn estimators behind each configuration."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, product
from typing import Any

from sklearn import pipeline as sklearn_pipeline

from pipequant.data.images import ImageRef
from pipequant.evaluators.grammar import space_of
from pipequant.evaluators.sklearn.arguments import FitArguments, count
from pipequant.evaluators.sklearn.definitions.checks import checked_task
from pipequant.evaluators.sklearn.definitions.definition import Definition, Steps, chained, links, named_links
from pipequant.evaluators.sklearn.definitions.image_functions import per_image
from pipequant.evaluators.sklearn.definitions.param_grid import Part
from pipequant.evaluators.sklearn.fitting import Inputs, fitted, is_sampler, transform_plainly
from pipequant.seeding import seeded, unchanged_globals
from pipequant.space import Configuration, Value, column_name

_MOST_COUNTED = 2_000_000
"""Past this, which no grid may reach, dictionaries that overlap are not counted exactly."""


@dataclass(eq=False)
class Pipeline:
    """Steps, each with its algorithms. Make one with `load_pipeline`."""

    steps: Steps
    name: str = "pipeline"
    parts: Sequence[Part] = ()
    """The dictionaries of a list of param_grids, if there are several."""
    form: str = "dictionary"
    """How the user wrote it: as a `file`, `built-in`, `dictionary`, `param_grid` or lone `estimator`."""

    def __post_init__(self) -> None:
        """The user's code is described now, while its modules are the ones that are imported."""
        self.space, self.task = space_of(self.steps), checked_task(self.steps)
        self.fingerprints = {
            step: {name: definition.fingerprint() for name, definition in algorithms.items()}
            for step, algorithms in self.steps.items()
        }
        self._stored = [
            {"name": step, "algorithms": [{"name": k, **v.to_json()} for k, v in algorithms.items()]}
            for step, algorithms in self.steps.items()
        ]

    def configurations(self) -> Iterator[Configuration]:
        """The space's configurations; for a list of param_grids, only those that one of them names."""
        if not self.parts:
            return self.space.configurations()
        combined = (settings for part in self._settings for settings in product(*part))
        return map(dict, dict.fromkeys(tuple(chain(*map(dict.items, settings))) for settings in combined))

    @cached_property
    def size(self) -> int:
        if not self.parts:
            return self.space.size
        most = sum(math.prod(map(len, part)) for part in self._settings)
        return most if most > _MOST_COUNTED else sum(1 for _ in self.configurations())

    @cached_property
    def _settings(self) -> list[list[list[Configuration]]]:
        """By dictionary and step. A naive algorithm belongs to every dictionary."""
        naive = {
            step.name: list(
                replace(step, algorithms=tuple(one for one in step.algorithms if one.naive)).settings()
            )
            for step in self.space.steps
        }
        return [[part[step] + naive[step] for step in self.steps] for part in self.parts]

    def cells(self, step: str, configuration: Mapping[str, Value]) -> dict[str, Value]:
        """A configuration's columns for this step: the algorithm, then its hyperparameters."""
        algorithm = str(configuration[step])
        columns = (column_name(step, algorithm, name) for name in self.steps[step][algorithm].searched)
        return {column: configuration[column] for column in (step, *columns)}

    def build_step(self, step: str, configuration: Mapping[str, Value], seed: int = 0) -> Any:
        """One step's unfitted estimator, seeded."""
        algorithm, *cells = self.cells(step, configuration).values()
        return seeded(self.steps[step][str(algorithm)].build(cells), seed)

    def addressed(self, step: str, estimator: Any) -> list[tuple[Any, tuple[str, ...]]]:
        """A built step's links, each with the prefixes of its arguments in `fit_params`. "" is the learner's."""
        found = named_links(estimator, f"{step}__")
        learner = found[-1][1] if step == self.space.step_names[-1] else None
        return [(link, (prefix, "") if link is learner else (prefix,)) for prefix, link in found]

    def fit(
        self,
        configuration: Mapping[str, Value],
        X: Any,
        y: Any,
        seed: int = 0,
        arguments: FitArguments | None = None,
        calibrated: bool = True,
    ) -> Any:
        """A fitted Pipeline, as a grid fits it. Samplers have done their work by then, and are left out."""
        steps = [(step, self.build_step(step, configuration, seed)) for step in self.steps]
        *transformers, last = (link for step in steps for link in self.addressed(*step))
        inputs = Inputs(X, y, {}, seed, calibrated and self.task == "classification")
        arguments = arguments or FitArguments()
        with unchanged_globals(), warnings.catch_warnings():
            # The built-in pipelines use LogisticRegression's C, as its successor `alpha` needs version 1.10.
            warnings.filterwarnings("ignore", "'C' was deprecated", FutureWarning)
            warnings.filterwarnings("ignore", "n_components > n_samples")  # their kernels then use all rows
            for link in transformers:
                result = transform_plainly(link[0], replace(inputs, arguments=arguments.for_fit(*link)))
                inputs, arguments = result.inputs, arguments.at(result.sources, count(inputs.X))
            learner = fitted(last[0], replace(inputs, arguments=arguments.for_fit(*last)))
        return sklearn_pipeline.Pipeline(
            [(step, _as_fitted(built, last[0], learner)) for step, built in steps]
        )

    def is_pinned(self, step: str, algorithm: str) -> bool:
        """Whether it loads no weights that can change while its definition stays the same."""
        return all(getattr(part, "is_pinned", True) for part in self.steps[step][algorithm].parts())

    def first_estimators(self) -> list[Any]:
        """What the data meets first, for each algorithm of the first step that does anything."""
        return [
            first for own in next(iter(self.steps.values())).values() for first in links(own.example())[:1]
        ]

    def for_images(self, example: ImageRef | None = None) -> Pipeline:
        """The pipeline with each plain function that meets images applied to one at a time."""
        return replace(self, steps=per_image(self.steps, example))

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "steps": self._stored, "form": self.form}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Pipeline:
        """Imports the classes and functions that the pipeline names."""
        return cls(
            {
                step["name"]: {own["name"]: Definition.from_json(own) for own in step["algorithms"]}
                for step in stored["steps"]
            }
        )


def _as_fitted(step: Any, learner: Any, wrapped: Any) -> Any:
    """The step without samplers, and with the learner in its wrapper if it has got one."""
    kept = [wrapped if link is learner else link for link in links(step) if not is_sampler(link)]
    return step if list(map(id, kept)) == list(map(id, links(step))) else chained(kept)
