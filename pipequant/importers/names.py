"""What a column's name says about it. The summary shows every conclusion, and an option overrides each."""

from __future__ import annotations

import re
from functools import cache
from itertools import accumulate


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_HIGHER = _set(
    "acc accuracy ap auc auprc auroc bacc bleu correlation dice f1 f2 fscore iou jaccard kappa map mcc meteor "
    "miou mrr ndcg pearson precision psnr r2 recall reward roc rouge rouge1 rouge2 rougel sensitivity "
    "silhouette spearman specificity ssim throughput top1 top5 yield"
)
_POSITIVE = _set(
    "brier cer crossentropy deviance eer entropy err error fid latency logloss mae mape misclassification "
    "mlogloss mse msle perplexity ppl regret rmse rmsle smape wer"
)
_LOWER = _POSITIVE | _set("aic bic cost duration loss nll runtime seconds time")
_VAGUE = _set("metric objective result score value")
_SPREAD = _set("ci rank sd se sem std stddev stderr stdev")
_TIME = _set("duration elapsed runtime seconds time")
_SETTING = _set(
    "alpha batch beta c coef decay degree depth dim dropout epochs eps epsilon estimators factor filters "
    "fraction gamma heads hidden interval k kernel lambda layer layers leaf leaves limit lr margin momentum "
    "neighbors patience penalty rate ratio seed size smoothing split steps strategy stride strides "
    "temperature threshold tol tolerance type units warmup weight weights width"
)
_LEARNERS = _set(
    "algo algorithm arch architecture classifier clf estimator learner method model reg regressor"
)
_PREPARERS = _set(
    "augmentation backbone embedding encoder extraction extractor featurizer imputation imputer normalization "
    "normalizer oversampler pca preprocess preprocessing preprocessor red reduce reducer reduction resampler "
    "scaler scalers scaling selection selector transform transformer vectorizer"
)
_LEARNER_CLASS = re.compile(r"Classifier|Regress|SV[CRM]|NB\b|Ridge|Lasso|ElasticNet|Discriminant")
_LABELS = _set(
    "comment comments created date datetime description entry host hostname id idx index no note notes nr "
    "number row run timestamp trial url user uuid"
)


@cache
def words(name: str) -> tuple[str, ...]:
    """`valLoss/top1` gives val, loss, top1."""
    return tuple(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).casefold()))


def key(name: str) -> str:
    """A name whatever its letter case and punctuation: `Run ID` gives run_id."""
    return "_".join(words(name))


def higher_is_better(name: str, negative: bool = False) -> bool | None:
    """The direction that a metric's name implies, if any. `negative` says that no value is above zero."""
    found = set(words(name))
    higher, lower = bool(found & _HIGHER), bool(found & _LOWER)
    if higher == lower:
        return True if "score" in found and not higher else None
    if found & {"neg", "negative", "negated", "minus"} or re.match(r"(1\s*)?-", name):
        return lower
    never_negative = found & (_POSITIVE | {"acc", "accuracy", "auc", "f1"}) or {"log", "loss"} <= found
    return lower if negative and never_negative else higher


def is_result(name: str) -> bool:
    """Whether a column of numbers by this name was measured rather than chosen."""
    found = words(name)
    if not found or found[-1] in _SETTING - {"k", "rate"} or found[0] in ("min", "max", "n", "num", "use"):
        return False
    return bool(set(found) & (_HIGHER | _LOWER | _VAGUE)) or is_spread(name) or name.startswith("_")


def is_setting(name: str) -> bool:
    return not is_result(name) and bool(set(words(name)) & _SETTING)


def is_spread(name: str) -> bool:
    """Whether this describes another result: `std`, `rank_test_score`. `noise_std` and `rank` may be settings."""
    found = set(words(name))
    return bool(found & _SPREAD) and (
        found <= _SPREAD - {"rank"} or bool(found & (_HIGHER | _LOWER | _VAGUE))
    )


def is_time(name: str) -> bool:
    return bool(set(words(name)) & _TIME)


def is_label(name: str) -> bool:
    """Whether this names or annotates a row."""
    found = set(words(name))
    if name == "level_0" or name.startswith("Unnamed: "):
        return True  # what pandas calls an index
    return bool(found & _LABELS) and found <= _LABELS | {"at", "name", "exp", "experiment", "config"}


def _head(name: str) -> str:
    """The word that says what is chosen: `model` in `model_name`."""
    found = [each for each in words(name) if each not in ("choice", "class", "kind", "name", "type")]
    return found[-1] if found else ""


def is_step(name: str) -> bool:
    """Whether a column of words by this name chooses a step's algorithm."""
    head = _head(name)
    if head in ("algorithm", "method", "reg"):  # `tree_method` is a hyperparameter
        return len(set(words(name)) - _PREPARERS - {"name", "type"}) == 1
    return head in _LEARNERS | _PREPARERS


def is_preparer(name: str) -> bool:
    return bool(set(words(name)) & _PREPARERS)


def is_learner(name: str, algorithms: str = "") -> bool:
    """Whether a step is a pipeline's last, by its own name or those of its algorithms."""
    short = _set("dt gb gbm knn lgbm logistic logreg lr mlp rf ridge svc svm svr tree xgb")
    named = _head(name) in _LEARNERS | short or name.casefold().endswith(
        ("classifier", "regressor", "regression")
    )
    return not is_preparer(name) and (named or bool(_LEARNER_CLASS.search(algorithms)))


def prefixed(name: str, algorithm: str) -> bool:
    """Whether a setting's name starts with an algorithm's name or initials: `rf_depth`, `RandomForest`."""
    own, other = words(name), words(algorithm)
    spelled = {"".join(other), *(["".join(word[0] for word in other)] if len(other) > 1 else [])}
    return any(len(start) > 1 and start in spelled for start in accumulate(own[:-1]))
