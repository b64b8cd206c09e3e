import json
import logging

import pytest
from logs import ec, outline, said

import pipequant as pq

CONFIGS = {
    "1": {"solver": "sgd", "rate": "a", "width": 1},
    "2": {"solver": "sgd", "rate": "b", "width": 1},
    "3": {"solver": "lbfgs", "width": 1},
    "4": {"solver": "lbfgs", "width": 2},
}
NAMES = ["RUNNING", "SUCCESS", "CRASHED", "TIMEOUT"]
LAYOUTS = {
    "version 1": lambda key, cost, status: [
        key,
        [cost, 1.0, {"__enum__": f"StatusType.{NAMES[status]}"}, 0, 0, {}],
    ],
    "lists": lambda key, cost, status: [*key, cost, 1.0, status, 0, 0, {}],
    "lists with CPU time": lambda key, cost, status: [*key, cost, 1.0, 0.5, status, 0, 0, {}],
    "objects": lambda key, cost, status: dict(
        zip(["config_id", "instance", "seed", "budget"], key, strict=True), cost=cost, time=1.0, status=status
    ),
}


def history(folder, runs, layout="objects"):
    data = [
        LAYOUTS[layout]([config, instance, 0, budget], cost, status)
        for config, instance, budget, cost, status in runs
    ]
    (folder / "runhistory.json").write_text(json.dumps({"data": data, "configs": CONFIGS}))
    return folder


@pytest.mark.parametrize("layout", LAYOUTS)
def test_placeholders_and_budgets(tmp_path, layout):
    runs = [(config, None, 1, 0.9, 1) for config in (1, 2, 3, 4)]
    runs += [(1, None, 3, 0.2, 1), (2, None, 3, 0.4, 1), (3, None, 3, 0.6, 1), (1, None, 9, 0.1, 1)]
    runs += [
        (4, None, 3, 2147483647, 1),
        (3, None, 9, 2147483647, 0),
        (4, None, 9, 0.0, 3),
        (2, None, 9, 0.0, 2),
    ]
    table = pq.import_results(history(tmp_path, runs, layout))
    assert outline(table) == {"solver": {"lbfgs": {"width"}, "sgd": {"rate"}}}
    assert "Budget: 3 (budget), the largest at which every algorithm was tried" in said(table)
    assert table.frame()["cost"].to_list() == [0.2, 0.4, 0.6]
    assert ec(table)["solver", None, None] == pytest.approx(0.2)
    assert pq.import_results(tmp_path, budget="all").frame()["cost"].sort().to_list() == [0.1, 0.4, 0.6, 0.9]


def test_without_a_common_budget_it_asks(tmp_path):
    history(tmp_path, [(1, None, 1, 0.5, 1), (2, None, 1, 0.5, 1), (3, None, 3, 0.5, 1)])
    with pytest.raises(pq.PipequantError, match="--budget"):
        pq.import_results(tmp_path)
    with pytest.raises(pq.PipequantError, match=r"1 \(2\), 3 \(1\)"):
        pq.import_results(tmp_path, budget=2)


def test_instances_are_compared_like_with_like(tmp_path):
    runs = [
        (config, instance, None, config + (instance == "hard"), 1)
        for config in (1, 3)
        for instance in ("easy", "hard")
    ]
    table = pq.import_results(history(tmp_path, [*runs, (2, "easy", None, 0.0, 1)]))
    assert table.errors()["error"].sort().to_list() == [1.5, 3.5]


def test_several_objectives_have_the_scenario_s_names(tmp_path):
    history(
        tmp_path,
        [
            (1, None, None, [1, 20], 1),
            (2, None, None, [3, 30], 1),
            (3, None, None, [2, 10], 1),
            (4, None, None, 2147483647, 0),
        ],
    )
    (tmp_path / "scenario.json").write_text('{"objectives": ["error", "size"], "crash_cost": Infinity}')
    with pytest.raises(pq.PipequantError, match=r"(?s)error .*size .*metric=___"):
        pq.import_results(tmp_path)
    assert ec(pq.import_results(tmp_path, metric="size"))["solver", None, None] == 5
    assert ec(pq.import_results(tmp_path, metric="error"))["solver", None, None] == 0.5


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"data": [[1, null', "cut off"),
        ('{"data": [[1]], "configs": {}}', "does not fit"),
        ('{"data": [], "configs": {}}', "no results"),
        ('{"name": "space"}', "runhistory.json"),
    ],
)
def test_broken_histories(tmp_path, content, cause):
    (tmp_path / "runhistory.json").write_text(content)
    with pytest.raises(pq.PipequantError, match=cause):
        pq.import_results(tmp_path)


@pytest.mark.filterwarnings("ignore")
def test_a_run_of_the_installed_smac(tmp_path, caplog):
    from ConfigSpace import ConfigurationSpace, EqualsCondition
    from smac import RandomFacade, Scenario

    space = ConfigurationSpace({"solver": ["sgd", "lbfgs"], "rate": (0.0, 1.0), "width": [1, 2, 3]})
    space.add(EqualsCondition(space["rate"], space["solver"], "sgd"))

    def cost(config, seed=0):
        if config["solver"] == "lbfgs" and config["width"] == 1:
            raise ArithmeticError
        return config["width"] + config.get("rate", 0)

    caplog.set_level(logging.ERROR)
    scenario = Scenario(space, deterministic=True, n_trials=20, output_directory=tmp_path)
    smac = RandomFacade(scenario, cost, logging_level=False)
    best = smac.runhistory.get_cost(smac.optimize())
    table = pq.import_results(tmp_path)
    assert outline(table) == {"solver": {"lbfgs": {"width"}, "sgd": {"rate", "width"}}}
    assert "1 failed" in said(table)
    assert ec(table)["solver", None, None] == pytest.approx((2 - best) / 2)
