"""Coverage, width, false alarms and power of the importance intervals, against a known truth.

python benchmarks/importance_coverage.py [--runs 200] [--worlds NAME ...] [--records FOLDER]
"""

import argparse
import pickle
from functools import partial
from pathlib import Path

import numpy as np
from common import show, simulate
from importance_worlds import WORLDS

import shapaudit as sa
from shapaudit.data.sample import as_sample
from shapaudit.explain.importance.model import model_importance_of
from shapaudit.explain.importance.population import Evidence
from shapaudit.inference.means import infer_mean
from shapaudit.learning.crossfit import cross_fit
from shapaudit.learning.default import DefaultLearner
from shapaudit.regression.families import FAMILIES
from shapaudit.runtime.threads import running

BOOTSTRAP_RUNS = 20
MODEL_DRAWS = 3  # The model target needs no fit, so each run draws it this many samples.


def draw_sample(world, rows, *seed):
    draw = world.draw(rows, np.random.default_rng(seed))
    return as_sample(draw.X, draw.y(), **draw.options)


def model_results(model, sample):
    scored = model.on(sample.table)
    shap = scored.own_attribution(sample.mass)
    return {p: model_importance_of(scored, sample, shap, p=p) for p in (1, 2)}


def one_run(world, model, seed):
    with running(n_jobs=1):
        sample = draw_sample(world, world.rows, 0, seed)
        fit = cross_fit(sample, FAMILIES[world.family], seed=seed)
        record = {"evidence": Evidence.gather(fit, None, True)}
        more = [draw_sample(world, world.rows, 4, seed, k) for k in range(MODEL_DRAWS - 1)]
        record["model"] = [model_results(model, drawn) for drawn in (sample, *more)]
    # The usual practice: intervals from the spread of a fitted model's SHAP values.
    squares = fit.gather([fold.attribution() for fold in fit.folds]) ** 2
    plain = infer_mean(squares, sample.mass)
    record["plain mean"] = plain.lower, plain.upper
    if seed < BOOTSTRAP_RUNS:
        rng = np.random.default_rng(seed)
        picks = (rng.integers(0, len(sample), len(sample)) for _ in range(200))
        weights = (sample.mass * np.bincount(pick, minlength=len(sample)) for pick in picks)
        means = [w @ squares / w.sum() for w in weights]
        record["naive bootstrap"] = np.quantile(means, [0.025, 0.975], axis=0)
    return record


def study(world, runs, processes):
    """Return the truths and each run's record."""
    with running(n_jobs=processes):
        training = draw_sample(world, world.rows, 2)
        model = DefaultLearner(training, FAMILIES[world.family]).fit(np.arange(world.rows))
        batches = max(world.rows // 2_500, 8)
        thetas = [model_results(model, draw_sample(world, 250_000, 3, k)) for k in range(batches)]
    truth = world.truth()
    return {
        "population": {p: truth.loc[p].to_numpy() for p in (1, 2)},
        "model": {p: np.mean([found[p].estimate for found in thetas], axis=0) for p in (1, 2)},
        "runs": simulate(partial(one_run, world, model), range(runs), processes),
    }


def stacked(results, name):
    return np.array([getattr(result, name) for result in results])


def covered(lower, upper, truth):
    return ((lower <= truth) & (truth <= upper)).mean(axis=0)


def intervals(results, truth):
    lower, upper = stacked(results, "lower"), stacked(results, "upper")
    share, spread = covered(lower, upper, truth), stacked(results, "raw").std(axis=0, ddof=1)
    widths = np.median(upper - lower, axis=0)[spread > 0] / (3.92 * spread[spread > 0])
    # Ranks are right if no confirmed ordering is false, ties included.
    wrong = stacked(results, "above") & (truth[:, None] <= truth)
    return {
        "coverage": share.mean(),
        "worst feature": share.min(),
        "width / ideal": np.median(widths),
        "ranks": 1 - wrong.any(axis=(1, 2)).mean(),
    }


def tests(world, results, truth):
    names = results[0].features
    rejected = (stacked(results, "p_values") < 0.05).mean(axis=0)
    order = np.argsort(-truth)
    # Each feature with an effect against the first that is at most half as important.
    unequal = [(a, order[truth[order] <= truth[a] / 2][0]) for a in np.flatnonzero(truth)]

    def told_apart(a, b):
        return np.mean([result.compare(a, b)["p_value"] < 0.05 for result in results])

    halves = zip(results[::2], results[1::2], strict=False)
    return {
        "null": rejected[truth == 0].mean(),
        "power": rejected[truth > 0].mean(),
        "equal pair": told_apart(*world.equal),
        "pair power": np.mean([told_apart(names[a], names[b]) for a, b in unequal]),
        "same population": np.mean(
            [sa.compare_versions(*h).table().p_value < 0.05 for h in halves]
        ),
    }


def summarise(world, found):
    """Yield (table, row) for one world."""
    runs, name = found["runs"], {"world": world.name}
    for p in (2, 1):
        results = [run["evidence"].importance(p, 0.95, "holm") for run in runs]
        truth = found["population"][p]
        yield f"Population, p = {p}", name | intervals(results, truth)
        yield f"Tests, p = {p}", name | tests(world, results, truth)
        fixed = [drawn[p] for run in runs for drawn in run["model"]]
        yield f"Model, p = {p}", name | intervals(fixed, found["model"][p])
    usual = {}
    for method in ("plain mean", "naive bootstrap"):
        bounds = np.array([run[method] for run in runs if method in run])
        usual[method] = covered(bounds[:, 0], bounds[:, 1], found["population"][2]).mean()
    yield "Coverage of the usual intervals, p = 2", name | usual


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=WORLDS)
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--records", type=Path, help="keep each world's runs here, and reuse them")
    options = parser.parse_args()
    tables = {}
    for name in options.worlds:
        kept = options.records and options.records / f"{name}-{options.runs}.pickle"
        if kept and kept.exists():
            found = pickle.loads(kept.read_bytes())
        else:
            found = study(WORLDS[name], options.runs, options.processes)
            if kept:
                kept.write_bytes(pickle.dumps(found))
        for title, row in summarise(WORLDS[name], found):
            tables.setdefault(title, []).append(row)
    for title, rows in tables.items():
        print(f"\n{title}\n")
        show(rows)


if __name__ == "__main__":
    main()
