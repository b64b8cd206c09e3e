"""How the tables in this folder were made: run with a release that writes format 1, in an empty folder."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
sys.path[:0] = [str(HERE.parents[1])]


def write_inputs(folder):
    from running_kit import write_images, write_rows

    for each in (HERE / "own.toml", HERE / "images.toml", HERE / "helpers.py", HERE.parent / "probes.py"):
        shutil.copy(each, folder)
    write_rows(folder / "flowers.csv")
    write_images(folder / "images")


def library_grid(out, strengths):
    from sklearn.feature_selection import SelectKBest
    from sklearn.linear_model import LogisticRegression

    import pipequant as pq

    def by_mean(X, y):
        return X.mean(axis=0)

    def by_spread(X, y):
        return X.std(axis=0)

    steps = {
        "select": {"best": (SelectKBest(k=2), {"score_func": [by_mean, by_spread]})},
        "learner": {"linear": (LogisticRegression(), {"C": strengths})},
    }
    return pq.grid(steps, "flowers.csv", target="kind", cv=2, jobs=1, scoring="roc_auc", out=out)


if __name__ == "__main__":
    write_inputs(Path())
    grid = [sys.executable, "-P", "-m", "pipequant", "grid", "--cv", "2", "--jobs", "1"]
    subprocess.run([*grid, "images.toml", "images", "-o", "images.parquet"], check=True)
    Path("hang-3").touch()
    run = subprocess.Popen([*grid, "own.toml", "flowers.csv", "--target", "kind", "-o", "killed.parquet"])
    while not list(Path().glob("waiting-*")):
        time.sleep(0.1)
    time.sleep(1)
    run.kill()
    library_grid("functions.parquet", [1, 10])
    for each in Path().glob("[!.]*.parquet*"):
        shutil.copy(each, HERE)
