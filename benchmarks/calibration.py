"""How often noise floors raise a false alarm, find a real EC, and intervals hold the truth.

    python -m benchmarks.calibration [CASE ...] [--tables N]

Each case plants a known truth under a known noise and prints one line of JSON per level. Rates are in per cent.
"""

import argparse
import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import polars as pl

import pipequant as pq
from pipequant.analysis.resampling.uncertainty import with_uncertainty
from pipequant.space import Algorithm, Hyperparameter, Space, Step
from pipequant.table.writing import configuration_frame


def _algorithm(name: str, **sizes: int) -> Algorithm:
    return Algorithm(name, tuple(Hyperparameter(each, tuple(range(size))) for each, size in sizes.items()))


NAIVE = {"extract": "plain", "reduce": "plain", "learn": "plain"}
SPACE = Space(
    (
        Step("extract", (_algorithm("texture", distance=3), _algorithm("network"), _algorithm("plain"))),
        Step("reduce", (_algorithm("linear", whiten=2), _algorithm("curved", rank=3), _algorithm("plain"))),
        Step(
            "learn",
            (
                _algorithm("forest", trees=3, depth=2),
                _algorithm("kernel", cost=4),
                _algorithm("bayes"),
                _algorithm("plain"),
            ),
        ),
    )
).with_naive(NAIVE)
LARGE = Space(
    (
        Step("extract", (_algorithm("texture", distance=10),)),
        Step("reduce", (_algorithm("curved", rank=15),)),
        SPACE.step("learn"),
    )
)
PATH = "texture/curved/forest"
CHOICES = {
    "step": ["learn"],
    "algorithm": ["learn__forest__trees", "learn__forest__depth"],
    "hyperparameter": ["learn__forest__trees"],
}
EFFECT = 3.5
"""The planted EC. The unit is the standard error of one configuration's mean; under unequal noise, the largest."""


@dataclass(frozen=True)
class Case:
    noise: str = "gaussian"
    folds: int = 5
    kept: float = 1.0
    """The share of configurations in the table."""
    large: bool = False
    """Whether there are more configurations than are resampled."""


CASES = {
    **{noise: Case(noise) for noise in ("gaussian", "heavy-tailed", "skewed", "unequal")},
    **{noise: Case(noise) for noise in ("shared-prefix", "shared-setting", "shared-neighbours")},
    "partial": Case(kept=0.4),
    "two-folds": Case(folds=2),
    "ten-folds": Case(folds=10),
    "many-folds": Case(folds=20),
    "many-folds-shared": Case("shared-neighbours", folds=100),
    "large": Case(large=True),
}


@cache
def configurations(space: Space) -> pl.DataFrame:
    return configuration_frame(space, list(space.configurations()))


def groups(frame: pl.DataFrame, *columns: str) -> np.ndarray:
    return frame.select(pl.struct(*columns).rank("dense") - 1).to_series().to_numpy()


class Planter:
    """Draws effects and noise for the configurations of a space."""

    def __init__(self, space: Space, case: Case, seed: int) -> None:
        self.frame, self.case, self.rng = configurations(space), case, np.random.default_rng(seed)
        self.settings = [groups(self.frame, f"^{step}.*$") for step in space.step_names]
        self.prefixes = groups(self.frame, "^(extract|reduce).*$")
        self.paths = groups(self.frame, *space.step_names)
        self.values = self.frame.select(list(space.hyperparameters)).fill_null(0).to_numpy()
        levels = {"forest": 1, "kernel": 0.25, "bayes": 0.5, "plain": 1, "texture": 1, "network": 0.5}
        self.scales = np.prod(
            [[levels[name] for name in self.frame[step]] for step in ("extract", "learn")], 0
        )
        self.scales = self.scales * 0.6 ** self.frame["learn__forest__trees"].fill_null(0).to_numpy()

    @cached_property
    def smoother(self) -> np.ndarray:
        """Gives configurations on one path a correlation of 0.7 for each grid step between them."""
        distances = np.abs(self.values[:, None] - self.values).sum(2)
        return np.linalg.cholesky((self.paths[:, None] == self.paths) * 0.7**distances)

    def white(self) -> np.ndarray:
        return self.rng.standard_normal((len(self.frame), self.case.folds))

    def noise(self) -> np.ndarray:
        """Noise of one standard error, on top of a much larger difficulty that each fold has for all."""
        white = self.white()
        drawn = {
            "gaussian": lambda: white,
            "heavy-tailed": lambda: self.rng.standard_t(3, white.shape) / 3**0.5,
            "skewed": lambda: self.rng.exponential(size=white.shape) - 1,
            "unequal": lambda: white * self.scales[:, None],
            "shared-prefix": lambda: 0.5 * white + 0.75**0.5 * self.white()[self.prefixes],
            "shared-setting": lambda: (white + sum(self.white()[each] for each in self.settings)) / 2,
            "shared-neighbours": lambda: self.smoother @ white,
        }[self.case.noise]()
        return drawn * self.case.folds**0.5 + 10 * self.rng.standard_normal(self.case.folds)

    def landscape(self, relief: float, steps: int) -> np.ndarray:
        """Real effects of the first steps' settings."""
        return relief * sum(self.rng.standard_normal(len(self.frame))[each] for each in self.settings[:steps])

    def table(self, scores: list[np.ndarray]) -> pl.DataFrame:
        """One dataset per matrix of configurations by folds, without the configurations that hold NaN."""
        datasets, rows, folds = np.indices(np.shape(scores)).reshape(3, -1)
        return (
            self.frame[rows]
            .with_columns(
                dataset=pl.Series(datasets).cast(pl.String).str.zfill(6), fold=folds, loss=np.ravel(scores)
            )
            .drop_nans("loss")
        )


def trials(case: Case, level: str, effect: float, tables: int, seed: int = 0) -> pl.DataFrame:
    """The figures of one component whose true EC is `effect`, in so many tables.

    Every other table is flat elsewhere; in the rest, the other steps have strong effects. The planted choices
    alternate between one that leads all others and an even ladder.
    """
    space = (LARGE if case.large else SPACE).searched(None if level == "step" else PATH)
    planter = Planter(space, case, seed)
    choices, rng = groups(planter.frame, *CHOICES[level]), planter.rng
    count = int(choices.max()) + 1
    scores = []
    for table in range(tables):
        kept = rng.random(len(choices)) < case.kept
        kept[[rng.choice((choices == choice).nonzero()[0]) for choice in range(count)]] = True
        truth = np.where(kept, planter.landscape(4 * (table % 2), steps=2), np.nan)
        truth -= np.array([np.nanmin(truth[choices == choice]) for choice in range(count)])[choices]
        ranks = rng.permutation(count)
        gaps = ranks if table % 4 < 2 else np.sign(ranks)
        scores.append((truth + effect * gaps[choices] / gaps.mean())[:, None] + planter.noise())
    wanted = pl.col("step").eq("learn") & pl.col("hyperparameter").fill_null("trees").eq("trees")
    table = pq.open_table(planter.table(scores), fold_kind="repeats")
    figures = pq.ec(table, level=level, uncertainty=False).filter(wanted)
    return with_uncertainty(table, figures, propagation=False, seed=seed)


def calibration(case: Case, level: str, tables: int) -> dict[str, float]:
    inert, real = trials(case, level, 0, tables), trials(case, level, EFFECT, tables, seed=1)
    small = trials(case, level, 1, tables // 2, seed=2)
    alarms = pl.col("ec") > pl.col("noise_floor")

    def covered(figures: pl.DataFrame, truth: float) -> float:
        return _rate(figures, pl.lit(truth).is_between("ec_low", "ec_high"))

    return {
        "false_alarms": _rate(inert, alarms),
        "found": _rate(real, alarms),
        "covers_0": covered(inert, 0),
        "covers_1": covered(small, 1),
        "covers_3.5": covered(real, EFFECT),
    }


def propagation_coverage(case: Case, tables: int) -> Iterator[dict[str, object]]:
    """Per level, how often each interval of the first two steps holds the figure of the noise-free table."""
    planter = Planter(SPACE, case, 3)
    naive = [planter.frame[step].eq("plain").to_numpy() for step in SPACE.step_names]
    truths = [
        planter.landscape(3, steps=3) * np.where(naive[2], 2, 1) + 25 * sum(naive) * (1 + naive[2])
        for _ in range(tables)
    ]
    clean = planter.table([each[:, None] for each in truths])
    noisy = planter.table([each[:, None] + planter.noise() for each in truths])
    for level in CHOICES:
        asked = {
            "naive": NAIVE,
            "level": level,
            "path": None if level == "step" else PATH,
            "fold_kind": "repeats",
        }
        truth = pq.propagation(clean, uncertainty=False, **asked)
        found = pq.propagation(noisy, **asked)
        earlier = found["step"] != "learn"
        yield {"level": level} | {
            name: _rate(
                found.with_columns(truth=truth[name]).filter(earlier),
                pl.col("truth").is_between(f"{name}_low", f"{name}_high"),
            )
            for name in ("delta_e1", "delta_e2", "delta_e3", "e_direct", "e_propagation", "gamma")
        }


def slices(tables: int) -> Iterator[dict[str, object]]:
    """How often any of six slices is said to differ when none does, and the first when it alone has an EC."""
    rng = np.random.default_rng(4)
    for examples in (10, 50):
        dataset, first, second, fold = np.indices((tables, 3, 3, 6 * examples)).reshape(4, -1)
        columns = {"dataset": dataset, "first": first, "second": second}
        rows = pl.DataFrame(columns).cast(pl.String).with_columns(fold=fold, part=fold % 6)
        rates = {}
        for name, effect in (("false_alarms", 0), ("found", 6)):
            loss = 5 * first + effect * second * (fold % 6 == 0) + rng.normal(0, examples**0.5, len(fold))
            figures = pq.ec(rows.with_columns(loss=loss), by="part", level="step", fold_kind="examples")
            figures = figures.filter(slice="0", step="second") if effect else figures
            rates[name] = _rate(figures.group_by("dataset").agg(pl.any("differs")), pl.col("differs"))
        yield {"examples": examples} | rates


def gaps(case: Case, tables: int) -> dict[str, float]:
    """How often any of three equally good algorithms, with 6, 4 and 1 settings, is said to lie behind."""
    planter = Planter(SPACE.regular(), case, 5)
    scores = [
        planter.landscape(4 * (table % 2), steps=2)[:, None] + planter.noise() for table in range(tables)
    ]
    found = pq.choices(planter.table(scores), level="step", fold_kind="repeats").filter(step="learn")
    alarms = found.group_by("dataset").agg(pl.max("gap_low", "typical_gap_low") > 0)
    return {name: _rate(alarms, pl.col(f"{name}_low")) for name in ("gap", "typical_gap")}


def _rate(figures: pl.DataFrame, event: pl.Expr) -> float:
    return round(100 * figures.select(event.fill_null(False).mean()).item(), 1)


def main() -> None:
    names = [*CASES, "propagation", "slices", "choices"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: all of {', '.join(names)}")
    parser.add_argument("--tables", type=int, default=200, help="per rate (default: 200)")
    args = parser.parse_args()
    logging.getLogger("pipequant").setLevel(logging.WARNING)
    for name in args.cases or names:
        if name == "propagation":
            noises = ("gaussian", "unequal")
            rows = (
                {"noise": each} | row
                for each in noises
                for row in propagation_coverage(CASES[each], args.tables // 4)
            )
        elif name == "slices":
            rows = slices(args.tables // 2)
        elif name == "choices":
            noises = ("gaussian", "shared-setting", "many-folds")
            rows = ({"noise": noise} | gaps(CASES[noise], args.tables) for noise in noises)
        else:
            rows = ({"level": level} | calibration(CASES[name], level, args.tables) for level in CHOICES)
        for row in rows:
            print(json.dumps({"case": name} | row), flush=True)


if __name__ == "__main__":
    main()
