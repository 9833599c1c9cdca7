"""Each kind of model on real policies, with labels and a 583-level postcode, beside its peers.

python benchmarks/other_models.py   Needs beMTPL97.parquet.

A cell is seconds, with the peer's time over ours in brackets. The peers are PyALE and scikit-learn.
"""

import warnings
from functools import partial

import pandas as pd
from catboost import CatBoostRegressor
from common import DATA, best_time, show, timed_cell
from curves import POINTS, pyale
from lightgbm import LGBMRegressor
from sklearn import ensemble, inspection
from sklearn.compose import make_column_transformer
from sklearn.linear_model import PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBRegressor

import shapaudit as sa

LABELS = ["coverage", "sex", "fuel", "use", "postcode"]
NUMBERS = ["ageph", "bm", "power", "agec", "long", "lat"]
TRAINING_ROWS = 40_000


def encoded(model):
    levels = OneHotEncoder(max_categories=30, handle_unknown="infrequent_if_exist")
    steps = ((levels, LABELS), (StandardScaler(), NUMBERS))
    return make_pipeline(make_column_transformer(*steps, sparse_threshold=0), model)


def models():
    forest = ensemble.RandomForestRegressor(50, min_samples_leaf=50, n_jobs=-1, random_state=0)
    boosted = ensemble.HistGradientBoostingRegressor(loss="poisson", early_stopping=False)
    quiet = {"verbose": 0, "allow_writing_files": False}
    return {
        "LightGBM": LGBMRegressor(objective="poisson", verbose=-1),
        "XGBoost": XGBRegressor(objective="count:poisson", enable_categorical=True),
        "CatBoost": CatBoostRegressor(200, loss_function="Poisson", cat_features=LABELS, **quiet),
        "Histogram boosting, in a pipeline": encoded(boosted),
        "Random forest, in a pipeline": encoded(forest),
        "Poisson GLM, in a pipeline": encoded(PoissonRegressor(alpha=1e-3)),
    }


def measure(model, X, y):
    pairs = {
        "ALE": (
            partial(sa.ale, model, X, "ageph", bins=POINTS),
            partial(pyale, model, X, ["ageph"]),
        ),
        "Partial dependence": (
            partial(sa.partial_dependence, model, X, "ageph", grid=POINTS),
            partial(
                inspection.partial_dependence,
                model,
                X,
                ["ageph"],
                grid_resolution=POINTS,
                method="brute",
            ),
        ),
        "Naive permutation": (
            partial(sa.permutation_importance, model, X, y, within=None),
            partial(inspection.permutation_importance, model, X, y),
        ),
    }
    timed = partial(best_time, repeats=3, patience=2)
    cells = {"SHAP": timed_cell(timed(partial(sa.shap_values, model, X)))}
    return cells | {name: timed_cell(*map(timed, calls)) for name, calls in pairs.items()}


def main():
    warnings.simplefilter("ignore")
    data = pd.read_parquet(DATA / "beMTPL97.parquet").sample(frac=1, random_state=0)
    X = data[LABELS].astype(str).astype("category").join(data[NUMBERS].astype(float))
    X, y = X.reset_index(drop=True), data["nclaims"].to_numpy()
    fitted = {name: m.fit(X[:TRAINING_ROWS], y[:TRAINING_ROWS]) for name, m in models().items()}
    show([{"Model": name} | measure(model, X, y) for name, model in fitted.items()])


if __name__ == "__main__":
    main()
