import json

import pytest
from logs import ec, imported, outline, said, shape

import pipequant as pq

MLFLOW = """
run_id,experiment_id,status,start_time,metrics.val_rmse,metrics.r2,params.model,params.alpha,params.depth,\
params.best_alpha,tags.mlflow.parentRunId,tags.mlflow.runName,tags.cleaning
p1,1,FINISHED,2024-01-01,1.0,0.9,ridge,,,0.1,,search,yes
a,1,FINISHED,2024-01-01,1.0,0.9,,0.1,,,p1,one,yes
b,1,FINISHED,2024-01-01,2.0,0.8,,10,,,p1,two,no
c,1,FAILED,2024-01-01,0.1,0.8,,5,,,p1,three,no
p2,1,FINISHED,2024-01-01,,,tree,,,,,search,yes
d,1,FINISHED,2024-01-01,3.0,0.7,,,None,,p2,four,yes
e,1,FINISHED,2024-01-01,5.0,0.5,,,4,,p2,five,no
f,1,RUNNING,2024-01-01,0.2,0.5,,,8,,p2,six,no
"""


def test_mlflow_children_inherit_and_parents_leave(tmp_path):
    with pytest.raises(pq.PipequantError, match=r"(?s)val_rmse .*r2 .*metric=___"):
        imported(tmp_path, MLFLOW)
    table = imported(tmp_path, MLFLOW, metric="metrics.val_rmse")
    assert shape(table) == {"model": {"ridge": {"alpha": (0.1, 10)}, "tree": {"depth": (4, None)}}}
    assert "2 parents of other runs" in said(table) and "1 failed" in said(table)
    assert (table.maximize, ec(table)["model", None, None]) == (False, 1)
    assert pq.open_table(table, metric="r2").maximize


def test_an_mlflow_tag_can_be_a_step(tmp_path):
    table = imported(tmp_path, MLFLOW, metric="r2", steps=["tags.cleaning", "model"])
    assert list(outline(table)) == ["tags.cleaning", "model"]


def test_the_mlflow_download_marks_nothing(tmp_path):
    table = imported(
        tmp_path,
        """
Start Time,Duration,Run ID,Name,Source Type,Source Name,User,Status,loss,max_iter,warm,gain,mse,n_iter,owner
2024-01-01 10:00:00,1.2s,a,one,LOCAL,t.py,me,FINISHED,huber,10,1,0.11,-3.0,9,x
2024-01-01 10:01:00,1.3s,b,two,LOCAL,t.py,me,FINISHED,huber,20,2,0.23,-2.0,17,y
2024-01-01 10:02:00,1.4s,c,three,LOCAL,t.py,me,FINISHED,squared,10,2,0.35,-1.0,8,z
2024-01-01 10:03:00,9.9s,d,parent,LOCAL,t.py,me,FINISHED,,,,,-1.0,,z
""",
        metric="mse",
        hyperparameters=["loss", "max_iter", "warm"],
        maximize=True,
    )
    assert outline(table) == {"model": {"model": {"loss", "max_iter", "warm"}}}
    assert len(table) == 3


def test_wandb_download(tmp_path):
    table = imported(
        tmp_path,
        """
"Name","State","Notes","Created","Runtime","Sweep","lr","optimizer","seed","epoch","train/lr","train/loss","val_acc"
"a, b","finished","-","2024-01-01","5","s","0.1","adam","1","9","0.01","0.3","0.8"
"c","finished","-","2024-01-02","6","s","0.1","adam","2","8","0.02","0.2","0.6"
"d","finished","-","2024-01-03","7","s","0.2","sgd","1","7","0.03","0.1","0.5"
"e","crashed","-","2024-01-04","8","s","0.2","adam","1","1","0.04","0.9","0.99"
""",
        metric="val_acc",
        hyperparameters=["lr", "optimizer"],
    )
    assert outline(table) == {"model": {"model": {"lr", "optimizer"}}}
    assert table.maximize and table.frame()["val_acc"].to_list() == pytest.approx([0.7, 0.5])


def test_wandb_api_export(tmp_path):
    rows = [
        f"{k},\"{{'loss': {k}.5, '_step': 3}}\",\"{{'layers': [{k}, 2], 'act': 'relu'}}\",run{k}"
        for k in (1, 2)
    ]
    table = imported(tmp_path, "\n".join([",summary,config,name", *rows]), metric="loss")
    assert shape(table) == {"model": {"model": {"layers": ("[1, 2]", "[2, 2]")}}}


RAY = """
trial_id,loss,done,training_iteration,time_total_s,pid,config/model/type,config/model/width,config/lr,logdir
a,0.5,False,8,3.0,1,mlp,16,0.1,/a
b,0.4,False,8,3.0,2,mlp,32,0.1,/b
c,0.7,False,8,3.0,3,linear,,0.2,/c
d,0.1,True,1,0.4,4,linear,,0.1,/d
"""


def test_ray_trials_that_were_stopped_early_are_left_out(tmp_path):
    table = imported(tmp_path, RAY, metric="loss")
    assert outline(table) == {"model/type": {"linear": {"lr"}, "mlp": {"model/width"}}}
    assert "Budget: 8 (training_iteration)" in said(table)
    assert ec(table)["model/type", None, None] == pytest.approx(0.15)


def test_ray_iterations_that_a_setting_fixes_are_no_budget(tmp_path):
    text = "trial_id,loss,training_iteration,config/epochs\na,0.5,2,2\nb,0.4,4,4\n"
    assert len(imported(tmp_path, text, metric="loss")) == 2


def test_a_ray_folder(tmp_path):
    for trial, (model, iterations) in {"a": ("mlp", 3), "b": ("linear", 2), "c": ("tree", 3)}.items():
        (tmp_path / trial).mkdir()
        reports = [
            {
                "trial_id": trial,
                "training_iteration": step,
                "loss": len(model) / step,
                "config": {"model": model},
            }
            for step in range(1, iterations + 1)
        ]
        (tmp_path / trial / "result.json").write_text("".join(json.dumps(each) + "\n" for each in reports))
    (tmp_path / "c" / "error.txt").touch()
    assert pq.import_results(tmp_path, metric="loss", steps="model").frame()["model", "loss"].rows() == [
        ("mlp", 1.5),
        ("linear", 3),
    ]


def test_an_export_with_over_a_thousand_results(tmp_path):
    header = ",".join(["Name,State,Created,lr", *(f"loss/{index}" for index in range(1100))])
    rows = [",".join([f"r{lr},finished,today,{lr}", *[f"{lr}"] * 1100]) for lr in (1, 2)]
    assert (
        ec(imported(tmp_path, "\n".join([header, *rows]), metric="loss/7", hyperparameters="lr"))[
            "model", "model", "lr"
        ]
        == 0.5
    )
