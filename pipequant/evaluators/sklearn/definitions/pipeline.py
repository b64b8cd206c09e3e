"""A pipeline: its space, and the scikit-learn estimators behind each configuration."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from sklearn import pipeline as sklearn_pipeline

from pipequant.data.images import ImageRef
from pipequant.errors import PipequantError
from pipequant.evaluators.grammar import space_of
from pipequant.evaluators.imports import modules_in
from pipequant.evaluators.serialization import has_users_code
from pipequant.evaluators.sklearn.arguments import FitArguments, count
from pipequant.evaluators.sklearn.definitions.checks import checked_task
from pipequant.evaluators.sklearn.definitions.definition import Definition, Steps, chained, links, named_links
from pipequant.evaluators.sklearn.definitions.image_functions import per_image
from pipequant.evaluators.sklearn.definitions.param_grid import Part, holds, narrowed
from pipequant.evaluators.sklearn.fitting import copied, fit_transform, is_sampler, sources_of
from pipequant.evaluators.sklearn.learners import fit_learner
from pipequant.seeding import seed_globals, seeded, unchanged_globals
from pipequant.space import Configuration, Space, Value, column_name

_MOST_COUNTED = 2_000_000
"""Past this, which no grid may reach, dictionaries that overlap are not counted exactly."""

_Addressed = list[tuple[Any, tuple[str, ...]]]


class Pipeline:
    """Steps, each with its algorithms. Make one with `load_pipeline`."""

    def __init__(
        self,
        steps: Steps,
        name: str = "pipeline",
        parts: Sequence[Part] = (),
        folder: Path | None = None,
        form: str = "dictionary",
        transform_input: Sequence[str] = (),
    ) -> None:
        self.name = name
        self.form = form
        """How the user wrote it: as a `file`, `built-in`, `dictionary`, `param_grid` or lone `estimator`."""
        self.transform_input = transform_input
        """As in scikit-learn's Pipeline, the arguments of `fit` that pass through the transformers."""
        self.steps = steps
        self._parts = list(parts) if len(parts) > 1 else []
        self._folder = folder
        self.space = space_of(steps)
        self.task = checked_task(steps)
        # The user's code is described now, while its modules are the ones that are imported.
        self._fingerprints = {
            step: {name: definition.fingerprint() for name, definition in algorithms.items()}
            for step, algorithms in steps.items()
        }
        self._stored = [
            {"name": step, "algorithms": [{"name": k, **v.to_json()} for k, v in algorithms.items()]}
            for step, algorithms in steps.items()
        ]

    def with_steps(self, steps: Steps) -> Pipeline:
        return Pipeline(steps, self.name, self._parts, self._folder, self.form, self.transform_input)

    def configurations(self) -> Iterator[Configuration]:
        """The space's configurations; for a list of param_grids, only those that one of them names."""
        if not self._parts:
            yield from self.space.configurations()
            return
        spaces = self._part_spaces()
        for index, space in enumerate(spaces):
            for configuration in space.configurations():
                if not any(holds(earlier, configuration) for earlier in spaces[:index]):
                    yield configuration

    @cached_property
    def size(self) -> int:
        if not self._parts:
            return self.space.size
        most = sum(space.size for space in self._part_spaces())
        return most if most > _MOST_COUNTED else sum(1 for _ in self.configurations())

    def _part_spaces(self) -> list[Space]:
        return [
            Space(tuple(narrowed(step, part[step.name]) for step in self.space.steps)) for part in self._parts
        ]

    def setting(self, step: str, configuration: Mapping[str, Value]) -> dict[str, Value]:
        """The values that a configuration gives to its algorithm at this step, by hyperparameter."""
        algorithm = self.space.step(step).algorithm(str(configuration[step]))
        return {
            each.name: configuration[column_name(step, algorithm.name, each.name)]
            for each in algorithm.hyperparameters
        }

    def build_step(self, step: str, configuration: Mapping[str, Value], seed: int = 0) -> Any:
        """One step's unfitted estimator, seeded."""
        return seeded(
            self.steps[step][str(configuration[step])].build(self.setting(step, configuration)), seed
        )

    def addressed(self, step: str, configuration: Mapping[str, Value], seed: int = 0) -> _Addressed:
        """A step's estimators, each with the prefixes that its arguments have in `fit_params`."""
        return self._addressed(step, self.build_step(step, configuration, seed))

    def _addressed(self, step: str, estimator: Any) -> _Addressed:
        found: _Addressed = [(link, (prefix,)) for prefix, link in named_links(estimator, f"{step}__")]
        if found and step == self.space.step_names[-1]:
            learner, (prefix,) = found[-1]
            found[-1] = learner, (prefix, "")
        return found

    def fit(
        self,
        configuration: Mapping[str, Value],
        X: Any,
        y: Any,
        seed: int = 0,
        arguments: FitArguments | None = None,
        calibrated: bool = True,
    ) -> Any:
        """A fitted Pipeline, with the global generators seeded before each estimator, as in a grid.

        Samplers have done their work by then, and are left out.
        """
        steps = [(step, self.build_step(step, configuration, seed)) for step in self.steps]
        *transformers, (learner, addresses) = (
            link for step, each in steps for link in self._addressed(step, each)
        )
        X, arguments = copied(X), arguments or FitArguments()
        with unchanged_globals(), warnings.catch_warnings():
            # The built-in pipelines use LogisticRegression's C, as its successor `alpha` needs version 1.10.
            warnings.filterwarnings("ignore", "'C' was deprecated", FutureWarning)
            for transformer, names in transformers:
                seed_globals(seed)
                own, rows = arguments.for_fit(transformer, names), count(X)
                if is_sampler(transformer):
                    X, y = transformer.fit_resample(X, y, **own)
                    arguments = arguments.at(sources_of(transformer), rows)
                else:
                    X = fit_transform(transformer, X, y, own)
                    carried = arguments.among(self.transform_input)
                    arguments = arguments.replacing(
                        {k: transformer.transform(copied(v)) for k, v in carried.items()}
                    )
            seed_globals(seed)
            last = arguments.for_fit(learner, addresses)
            learner = fit_learner(learner, X, y, last, seed, calibrated and self.task == "classification")
        steps[-1] = steps[-1][0], _ending_in(steps[-1][1], learner)
        return sklearn_pipeline.Pipeline([(step, _without_samplers(each)) for step, each in steps])

    def extractor(self, configuration: Mapping[str, Value]) -> Any:
        """The first estimator if it learns nothing from the data, so that its output can be cached."""
        for step in self.steps:
            if found := links(self.build_step(step, configuration)):
                return found[0] if getattr(found[0], "stateless", False) else None
        return None

    def is_pinned(self, step: str, algorithm: str) -> bool:
        """Whether it loads no weights that can change while its definition stays the same."""
        return all(getattr(each, "is_pinned", True) for each in links(self.steps[step][algorithm].example()))

    def first_estimators(self) -> list[Any]:
        """What the data meets first, for each algorithm of the first step that does anything."""
        return [
            first for each in next(iter(self.steps.values())).values() for first in links(each.example())[:1]
        ]

    def for_images(self, example: ImageRef | None = None) -> Pipeline:
        """The pipeline with each plain function that meets images applied to one at a time."""
        return self.with_steps(per_image(self.steps, example))

    def fingerprints(self) -> dict[str, dict[str, str]]:
        """By step and algorithm, a digest of its definition, less the values that are searched."""
        return self._fingerprints

    def fingerprint_with(self, step: str, algorithm: str, fixed: Mapping[str, Value]) -> str:
        """The algorithm's fingerprint if these hyperparameters were fixed at these values."""
        return self.steps[step][algorithm].fixing(fixed).fingerprint()

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "steps": self._stored,
            "parts": self._parts,
            "modules": str(self._folder) if self._folder and has_users_code(self._stored) else None,
            "transform_input": list(self.transform_input),
            "form": self.form,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Pipeline:
        """Imports the classes and functions that the pipeline names."""
        if not stored.get("steps"):
            raise PipequantError("The table does not say how its pipeline is built. Pass the pipeline too.")
        folder = Path(stored["modules"]) if stored["modules"] else None
        with modules_in(folder):
            steps = {
                step["name"]: {each["name"]: Definition.from_json(each) for each in step["algorithms"]}
                for step in stored["steps"]
            }
            carried = stored.get("transform_input", ())
            return cls(steps, stored["name"], stored["parts"], folder, transform_input=carried)


def _ending_in(step: Any, learner: Any) -> Any:
    """The last step, with this in place of its learner."""
    if links(step)[-1] is step:
        return learner
    name, last = step.steps[-1]
    step.steps[-1] = name, _ending_in(last, learner)
    return step


def _without_samplers(estimator: Any) -> Any:
    kept = [each for each in links(estimator) if not is_sampler(each)]
    return estimator if len(kept) == len(links(estimator)) else chained(kept)
