"""Subclasses of SMAC's parts that reach the same numbers sooner. All use of its private names is here.

SMAC's own code still makes every decision. Its local search starts from a `set` of configurations, whose order
follows Python's salted string hash, so stock SMAC repeats a run only if PYTHONHASHSEED is fixed. Here
configurations always hash as they do under PYTHONHASHSEED=0.
"""

from __future__ import annotations

from _imp import source_hash
from functools import cached_property, partial
from importlib.metadata import version
from typing import Any

import numpy as np
import sklearn
from ConfigSpace import CategoricalHyperparameter, Configuration, ConfigurationSpace, OrdinalHyperparameter
from scipy.special import ndtr
from smac import HyperparameterOptimizationFacade, MultiFidelityFacade, Scenario
from smac.acquisition.function import EI
from smac.acquisition.maximizer import LocalAndSortedRandomSearch, LocalSearch, RandomSearch
from smac.constants import VERY_SMALL_NUMBER
from smac.main.config_selector import ConfigSelector
from smac.model.random_forest import RandomForest
from smac.runhistory.encoder import RunHistoryLogScaledEncoder

TESTED = version("smac").startswith("2.4.") and version("ConfigSpace").startswith("1.2.")
"""On other versions only the steady hash and the forest's public options are used."""


class _Configuration(Configuration):
    """Compares by its vector, and words and hashes itself once."""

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
        if isinstance(other, _Configuration):
            return self._hash == other._hash and self._text == other._text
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
        drawn = self.random.randint(0, np.array([each.size for each in self.values()])[columns])
        vectors = (
            drawn[np.argsort(columns.astype(np.int16), kind="stable")].reshape(len(self), -1).astype(float)
        )
        for condition in self.conditions:
            vectors[self.index_of[condition.child.name], ~condition.satisfied_by_vector_array(vectors)] = (
                np.nan
            )
        return vectors.T[:size]


def _listed(hyperparameter: Any) -> bool:
    return isinstance(hyperparameter, CategoricalHyperparameter | OrdinalHyperparameter)


def _listed_value(transformer: Any, vector: Any) -> Any:
    """Reads one value of a list without building and checking an array for it."""
    return transformer.to_value(vector) if isinstance(vector, np.ndarray) else transformer.seq[int(vector)]


def quick_space(stock: ConfigurationSpace) -> ConfigurationSpace:
    space = _Space()
    space.add(*stock.values(), *stock.conditions)
    if TESTED:
        for each in filter(_listed, space.values()):
            each.to_value = partial(_listed_value, each._transformer)  # type: ignore[method-assign]
    return space


class _Forest(RandomForest):
    """Asks its trees directly, without a pool of threads and a check of the input for each call."""

    _rf: Any

    def _train(self, X: np.ndarray, y: np.ndarray) -> _Forest:
        with sklearn.config_context(skip_parameter_validation=True):
            super()._train(X, y)
        self._trees = [each.tree_ for each in self._rf.estimators_]
        self._leaves = [tree.value[:, 0, 0] for tree in self._trees]
        self._inactive = np.array([self._impute_values.get(index, 0) for index in range(X.shape[1])])
        return self

    def predict_marginalized(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = np.where(np.isnan(X), self._inactive, X).astype(np.float32, order="C")
        by_tree = np.empty((len(rows), len(self._trees)))
        for index, (tree, leaves) in enumerate(zip(self._trees, self._leaves, strict=True)):
            by_tree[:, index] = leaves[tree.apply(rows)]
        variance = np.maximum(by_tree.var(axis=1, keepdims=True), self._var_threshold)
        return by_tree.mean(axis=1, keepdims=True), variance


class _Improvement(EI):
    """Expected improvement on the log scale, with the function that `scipy.stats.norm.cdf` ends in."""

    _model: _Forest
    _eta: float

    def _compute(self, X: np.ndarray) -> np.ndarray:
        mean, variance = self._model.predict_marginalized(X)
        spread = np.sqrt(variance)
        score = (self._eta - mean) / spread
        return np.exp(self._eta) * ndtr(score) - np.exp(0.5 * variance + mean) * ndtr(score - spread)


class _RandomSearch(RandomSearch):
    """Scores its 10,000 draws as one array, and builds only the few that the local search starts from."""

    _configspace: _Space
    _acquisition_function: _Improvement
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
    gain = _Improvement(log=True) if TESTED else facade.get_acquisition_function(scenario)
    maximizer: LocalAndSortedRandomSearch = facade.get_acquisition_maximizer(scenario)
    maximizer._local_search = _LocalSearch(space, seed=seed)
    if TESTED and all(map(_listed, space.values())):
        maximizer._random_search = _RandomSearch(space, seed=seed)
    model = (_Forest if TESTED else RandomForest)(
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
    built = facade(
        scenario,
        model=model,
        acquisition_function=gain,
        acquisition_maximizer=maximizer,
        initial_design=facade.get_initial_design(scenario, n_configs=initial),
        runhistory_encoder=_Encoder(scenario),
        config_selector=_Selector(scenario),
        logging_level=False,
        overwrite=True,
    )
    if TESTED:  # a pass over all trials after each one, for the sake of several objectives
        built.runhistory._update_objective_bounds = lambda: None  # type: ignore[method-assign]
    return built
