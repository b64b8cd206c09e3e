"""SMAC3's `HyperparameterOptimizationFacade` and `MultiFidelityFacade` behind ask and tell."""

from __future__ import annotations

import logging
import math
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from pipequant.searching.halving import MOST_RUNGS
from pipequant.searching.rungs import Resource
from pipequant.searching.sampling import distinct_configurations, ordered_values
from pipequant.searching.searcher import Searcher, Task
from pipequant.space import Configuration, Hyperparameter, Space

if TYPE_CHECKING:
    from ConfigSpace import ConfigurationSpace

_ETA = 3  # the factor of SMAC's Hyperband


def configuration_space(space: Space) -> ConfigurationSpace:
    """The space in SMAC's terms. What has a single choice is left out, as there is nothing to search."""
    from ConfigSpace import CategoricalHyperparameter, ConfigurationSpace, EqualsCondition

    converted = ConfigurationSpace()
    for step in space.steps:
        parent = None
        if len(step.algorithms) > 1:
            parent = CategoricalHyperparameter(step.name, [algorithm.name for algorithm in step.algorithms])
            converted.add(parent)
        for algorithm in step.algorithms:
            for column, searched in step.columns(algorithm).items():
                if len(searched.values) > 1 or (searched.range and searched.range.low < searched.range.high):
                    converted.add(child := _converted(column, searched))
                    if parent is not None:
                        converted.add(EqualsCondition(child, parent, algorithm.name))
    return converted


def _converted(column: str, searched: Hyperparameter) -> Any:
    import ConfigSpace as cs

    if searched.range is None:
        kind = cs.OrdinalHyperparameter if searched.numbers else cs.CategoricalHyperparameter
        return kind(column, ordered_values(searched))
    low, high, log = searched.range.low, searched.range.high, searched.range.log
    if searched.range.integer:
        return cs.UniformIntegerHyperparameter(column, int(low), int(high), log=log)
    return cs.UniformFloatHyperparameter(column, low, high, log=log)


def initial_size(task: Task, hyperparameters: int) -> int:
    """SMAC's own rule (10 per hyperparameter, at most a quarter of the budget), and a fifth of the patience."""
    size = min(10 * hyperparameters, task.budget // 4)
    return max(1, min(size, task.patience // 5) if task.patience else size)


class SmacSearcher(Searcher):
    """A deterministic scenario with SMAC's defaults, except for the size of the initial design."""

    ranges = True

    def __init__(self, task: Task, budgets: tuple[float, float] | tuple[None, None] = (None, None)) -> None:
        super().__init__(task)
        self._facade: Any = None
        self._left = distinct_configurations(self.space)
        self._running: dict[int, Any] = {}
        self._failed: list[Any] = []
        self._errors: list[float] = []
        converted = configuration_space(self.space)
        if not len(converted):
            return
        from smac import Scenario

        from pipequant.searching.smac_speedups import quick_facade, quick_space

        logger = logging.getLogger("smac")
        if logger.level == logging.NOTSET:
            logger.setLevel(logging.ERROR)  # it warns of every configuration that it draws twice
        with TemporaryDirectory() as folder:  # written to only here, since no `tell` saves
            scenario = Scenario(
                quick_space(converted),
                name="run",
                output_directory=Path(folder),
                deterministic=True,
                n_trials=task.budget,
                seed=task.seed,
                min_budget=budgets[0],
                max_budget=budgets[1],
            )
            self._facade = quick_facade(scenario, initial_size(task, len(converted)))

    def ask(self) -> Configuration | None:
        # While it has no result, SMAC would draw for ever from a space that it has used up.
        if not self._left:
            return None
        self._left -= 1
        if self._facade is None:
            return self.draw()
        if (trial := self._next_trial()) is None:
            return None
        configuration = self._decoded(trial.config)
        self._running[id(configuration)] = trial
        return configuration

    def _next_trial(self) -> Any:
        from smac.main.exceptions import ConfigurationSpaceExhaustedException

        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", RuntimeWarning)  # from means in its debug messages
                return self._facade.ask()
        except (ConfigurationSpaceExhaustedException, StopIteration):
            return None

    def _decoded(self, config: Any) -> Configuration:
        configuration: Configuration = {}
        for step in self.space.steps:
            algorithm = step.algorithm(config.get(step.name, step.algorithms[0].name))
            configuration[step.name] = algorithm.name
            for column, searched in step.columns(algorithm).items():
                if bounds := searched.range:  # SMAC rounds, which can overstep a bound
                    configuration[column] = min(max(config.get(column, bounds.low), bounds.low), bounds.high)
                else:
                    configuration[column] = config.get(column, searched.values[0])
        return configuration

    def tell(self, configuration: Configuration, error: float | None) -> None:
        if self._facade is None:
            return
        from smac.runhistory import StatusType, TrialValue

        trial = self._running.pop(id(configuration))
        if error is None:
            self._failed.append(trial)
        else:
            self._errors.append(error)
            self._facade.tell(trial, TrialValue(cost=error), save=False)
        # SMAC's own cost for a crash is infinite, which its log scale can't take.
        if self._failed and self._errors:
            worst = max(self._errors)
            cost = worst + (worst - min(self._errors) or abs(worst) or 1.0)
            for trial in self._failed:
                self._facade.tell(trial, TrialValue(cost=cost, status=StatusType.CRASHED), save=False)
            self._failed.clear()


class MultiFidelitySmacSearcher(SmacSearcher):
    """SMAC's model with its Hyperband intensifier, whose budgets are epochs or folds."""

    def __init__(self, task: Task) -> None:
        self._resource = Resource(task)
        amounts = self._resource.amounts
        # SMAC stops if it can't fill a bracket. The first takes `_ETA ** halvings`, and should leave room.
        room = min(distinct_configurations(task.space) / 2, _ETA * task.budget)
        halvings = min(MOST_RUNGS - 1, int(math.log(max(room, 1), _ETA)))
        super().__init__(task, (max(amounts[0], amounts[-1] / _ETA**halvings * (1 - 1e-9)), amounts[-1]))
        self._new: set[Any] = set()

    def ask(self) -> Configuration | None:
        if self._facade is None:
            return super().ask()
        if len(self._new) == self._left and len(self._running) + len(self._failed) >= len(self._new):
            return None  # as in `SmacSearcher.ask`
        if (trial := self._next_trial()) is None:
            return None
        self._new.add(trial.config)
        asked = self._resource.partial(self._decoded(trial.config), self._resource.position(trial.budget))
        self._running[id(asked)] = trial
        return asked
