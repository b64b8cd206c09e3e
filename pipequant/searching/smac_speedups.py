"""Subclasses of SMAC's parts that reach the same numbers sooner. All use of its private names is here.

SMAC's own code still makes every decision. Its local search starts from a `set` of configurations, whose order
follows Python's salted string hash, so stock SMAC repeats a run only if PYTHONHASHSEED is fixed. Here
configurations always hash as they do under PYTHONHASHSEED=0.
"""

from __future__ import annotations

from _imp import source_hash
from functools import cached_property
from typing import Any

import numpy as np
from ConfigSpace import CategoricalHyperparameter, Configuration, ConfigurationSpace, OrdinalHyperparameter
from smac import HyperparameterOptimizationFacade, MultiFidelityFacade, Scenario
from smac.acquisition.function import EI
from smac.acquisition.maximizer import LocalSearch, RandomSearch
from smac.constants import VERY_SMALL_NUMBER
from smac.main.config_selector import ConfigSelector
from smac.model.random_forest import RandomForest
from smac.runhistory.encoder import RunHistoryLogScaledEncoder


class _Configuration(Configuration):
    """Words and hashes itself once, and compares by those words."""

    @cached_property
    def _text(self) -> str:
        return super().__str__()

    @cached_property
    def _hash(self) -> int:
        return int.from_bytes(source_hash(0, self._text.encode()), "little", signed=True)

    def __str__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Configuration) and self._text == str(other)


def _steady(config: Configuration) -> _Configuration:
    return _Configuration(config.config_space, vector=config.get_array(), origin=config.origin)


class _Space(ConfigurationSpace):
    def sample_configuration(self, size: int | None = None) -> Any:
        drawn = super().sample_configuration(size)
        return list(map(_steady, drawn)) if isinstance(drawn, list) else _steady(drawn)

    def sample_vectors(self, size: int) -> np.ndarray:
        """The vectors that `sample_configuration(size)` would give, from the same random numbers.

        That draws in batches, often of five, one hyperparameter after another. Lists of values take one
        `randint` each, so all batches fit in a single call with a bound per number.
        """
        shrink = (len(self.conditional_hyperparameters) / len(self)) ** 2
        batches, left = [], size
        while left > 0:
            batches.append(max(int(shrink * left), 5))
            left -= batches[-1]
        widths = np.array(batches)
        columns = np.repeat(np.tile(np.arange(len(self)), len(widths)), np.repeat(widths, len(self)))
        drawn = self.random.randint(0, np.array([column.size for column in self.values()])[columns])
        vectors = (
            drawn[np.argsort(columns.astype(np.int16), kind="stable")].reshape(len(self), -1).astype(float)
        )
        for condition in self.conditions:
            vectors[self.index_of[condition.child.name], ~condition.satisfied_by_vector_array(vectors)] = (
                np.nan
            )
        return vectors.T[:size]


def quick_space(stock: ConfigurationSpace) -> ConfigurationSpace:
    space = _Space()
    space.add(*stock.values(), *stock.conditions)
    return space


class _RandomSearch(RandomSearch):
    """Scores its 10,000 draws as one array, and builds only the few that the local search starts from."""

    _configspace: _Space
    _acquisition_function: EI
    kept = 10

    def _maximize(self, previous_configs: list[Configuration], n_points: int, _sorted: bool = False) -> Any:
        vectors = self._configspace.sample_vectors(n_points)
        gains = self._acquisition_function._compute(vectors)[:, 0]
        best = np.lexsort((self._rng.rand(n_points), gains))[::-1][: self.kept]
        return [
            (gains[index], _Configuration(self._configspace, vector=vectors[index].copy())) for index in best
        ]


class _LocalSearch(LocalSearch):
    def _search(self, start_points: list[Configuration]) -> list[tuple[float, Configuration]]:
        return [(gain, _steady(config)) for gain, config in super()._search(start_points)]


class _Selector(ConfigSelector):
    """Predicts all earlier trials in one call, where SMAC makes a call for each."""

    _model: RandomForest

    def _set_components(self, *args: Any, **options: Any) -> None:
        super()._set_components(*args, **options)
        self._initial_design_configs = list(map(_steady, self._initial_design_configs))

    def _get_x_best(self, X: np.ndarray) -> tuple[np.ndarray, float]:
        costs = self._model.predict_marginalized(X)[0][:, 0]
        return X[costs.argmin()], costs.min()


class _Encoder(RunHistoryLogScaledEncoder):
    """Where tied errors are so large that SMAC's small offset rounds away, its logarithm would be infinite."""

    def transform_response_values(self, values: np.ndarray) -> np.ndarray:
        scaled = super().transform_response_values(values)
        return np.nan_to_num(scaled, nan=0.0, neginf=np.log(VERY_SMALL_NUMBER))


def quick_facade(scenario: Scenario, initial: int) -> HyperparameterOptimizationFacade:
    """The facade for a scenario over a `quick_space`, with an initial design of that size.

    It is the multi-fidelity one if the scenario has budgets.
    """
    facade = HyperparameterOptimizationFacade if scenario.max_budget is None else MultiFidelityFacade
    space, seed = scenario.configspace, scenario.seed
    maximizer = facade.get_acquisition_maximizer(scenario)
    maximizer._local_search = _LocalSearch(space, seed=seed)
    if all(
        isinstance(column, CategoricalHyperparameter | OrdinalHyperparameter) for column in space.values()
    ):
        maximizer._random_search = _RandomSearch(space, seed=seed)
    model = RandomForest(
        space,
        seed=seed,
        log_y=True,
        n_trees=10,
        ratio_features=1.0,
        min_samples_split=2,
        min_samples_leaf=1,
        max_leaf_nodes=min(max(scenario.n_trials, 2), 2**20),  # a tree reserves memory for them all
        n_jobs=1,
    )
    return facade(
        scenario,
        model=model,
        acquisition_maximizer=maximizer,
        initial_design=facade.get_initial_design(scenario, n_configs=initial),
        runhistory_encoder=_Encoder(scenario),
        config_selector=_Selector(scenario),
        logging_level=False,
        overwrite=True,
    )
