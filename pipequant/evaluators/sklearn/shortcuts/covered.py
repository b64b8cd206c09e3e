"""What each rule is known to get right: its classes, and the parameters that may differ from their defaults.

`tests/pipelines/test_shortcuts.py` reads these lists, and compares each entry's results with the plain fit's.
"""

from typing import NamedTuple


class Covered(NamedTuple):
    rule: str
    classes: str
    parameters: str
    """Like `classes`, names with spaces between them."""


_TREE = (
    "criterion max_depth min_samples_split min_samples_leaf min_weight_fraction_leaf max_features "
    "max_leaf_nodes min_impurity_decrease ccp_alpha class_weight random_state"
)
_ROUNDS = "n_estimators learning_rate max_depth subsample random_state"
_PENALTIES = (
    "min_child_weight colsample_bytree reg_alpha reg_lambda scale_pos_weight max_bin objective n_jobs"
)

COVERED = (
    Covered("trees", "DecisionTreeClassifier DecisionTreeRegressor", f"{_TREE} splitter"),
    Covered(
        "forests",
        "RandomForestClassifier RandomForestRegressor ExtraTreesClassifier ExtraTreesRegressor",
        f"{_TREE} n_estimators bootstrap max_samples n_jobs",
    ),
    Covered(
        "ensembles",
        "GradientBoostingClassifier GradientBoostingRegressor "
        "HistGradientBoostingClassifier HistGradientBoostingRegressor",
        f"{_ROUNDS} max_iter loss min_samples_split min_samples_leaf max_features max_leaf_nodes max_bins tol "
        "l2_regularization class_weight categorical_features early_stopping n_iter_no_change validation_fraction",
    ),
    Covered(
        "boosting_libraries",
        "XGBClassifier XGBRegressor",
        f"{_ROUNDS} {_PENALTIES} gamma colsample_bylevel colsample_bynode max_leaves tree_method "
        "enable_categorical eval_metric verbosity",
    ),
    Covered(
        "boosting_libraries",
        "LGBMClassifier LGBMRegressor",
        f"{_ROUNDS} {_PENALTIES} num_leaves min_child_samples min_split_gain subsample_freq class_weight "
        "verbose verbosity",
    ),
    Covered(
        "boosting_libraries",
        "CatBoostClassifier CatBoostRegressor",
        "iterations n_estimators learning_rate depth l2_leaf_reg border_count random_strength rsm loss_function "
        "bagging_temperature random_seed random_state thread_count verbose silent allow_writing_files",
    ),
    Covered(
        "ensembles",
        "AdaBoostClassifier AdaBoostRegressor BaggingClassifier BaggingRegressor",
        "estimator n_estimators learning_rate loss max_samples max_features bootstrap bootstrap_features "
        "random_state",
    ),
    Covered(
        "svm",
        "SVC SVR NuSVC NuSVR",
        "C nu epsilon kernel gamma degree coef0 class_weight tol shrinking cache_size max_iter break_ties "
        "random_state",
    ),
    Covered("svm", "CalibratedClassifierCV", "estimator ensemble"),
    Covered(
        "neighbors",
        "KNeighborsClassifier KNeighborsRegressor",
        "n_neighbors weights algorithm leaf_size metric p n_jobs",
    ),
    Covered("ridge", "Ridge", "alpha fit_intercept solver max_iter tol random_state"),
    Covered(
        "selection",
        "SelectKBest SelectPercentile SelectFdr SelectFpr SelectFwe SelectFromModel RFE",
        "score_func estimator k percentile alpha threshold max_features n_features_to_select",
    ),
    Covered(
        "text",
        "CountVectorizer TfidfVectorizer",
        "analyzer ngram_range lowercase strip_accents stop_words token_pattern tokenizer preprocessor dtype "
        "max_df min_df max_features binary norm use_idf smooth_idf sublinear_tf",
    ),
)
