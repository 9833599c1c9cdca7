"""Causal effects of a treatment that is added to a world, confounded by its features."""

import numpy as np
import pandas as pd
from scipy import special

import shapaudit as sa
from benchmarks.proving.checks.verdicts import run_audit
from benchmarks.proving.natures import standardised
from benchmarks.proving.trials import Trial, check
from benchmarks.proving.worlds import World


def _pull(world: World) -> np.ndarray:
    """What draws each row of the population to treatment: its risk, and a bend in its features."""
    bend = np.tanh(standardised(world.shap[world.lead].to_numpy())) * world.X["planted"].to_numpy()
    return 0.8 * standardised(np.tanh(standardised(world.eta) / 2) + 0.3 * bend)


def _size(t: Trial, spread: float = 1.0) -> float:
    """Return no effect in a third of trials, and otherwise four ideal standard errors."""
    return float(t.rng.random() > 1 / 3) * min(4 * t.world.resolution / spread, 1.0)


def _dose(t: Trial) -> np.ndarray:
    return _pull(t.world)[t.sample.index] + t.sample.layout.noise(t.rng)


def _marginal(world: World, shift: np.ndarray | float) -> float:
    """Return the link of the population's mean outcome, with `shift` added to every row."""
    return world.outcome.to_link(world.average(world.outcome.mean(world.eta + shift)))


def _ask(t: Trial, function, dose, shift: np.ndarray, more: dict | None = None, **options):
    """Draw outcomes with `shift` added, and control for every feature."""
    data = t.sample.X.assign(dose=dose, y=t.sample.outcomes(t.sample.eta + shift), **more or {})
    return t.call(function, data, "dose", "y", **{"controls": list(t.sample.X)} | options)


def _record(t: Trial, kind: str, found, truth: float) -> None:
    claim = f"causal effect, {kind}"
    t.covers(claim, "dose", [found.estimate, found.lower, found.upper], truth)
    t.tests(claim, "dose", found.table()["p_value"], abs(truth) < 1e-12)


@check(runs=2)
def causal_slope(t: Trial) -> None:
    dose, size = _dose(t), _size(t)
    _record(t, "slope", _ask(t, sa.causal_effect, dose, size * dose), size)


@check(runs=2)
def causal_doubly_robust(t: Trial) -> None:
    """The effect differs between rows. The truth is all rows treated against none."""
    treated, effect = _dose(t) > 0, _size(t, 0.4) * (1 + 0.5 * np.tanh(_pull(t.world)))
    found = _ask(t, sa.causal_effect, 1 * treated, treated * effect[t.sample.index])
    _record(t, "doubly robust", found, _marginal(t.world, effect) - _marginal(t.world, 0.0))


@check()
def causal_two_values(t: Trial) -> None:
    treated, size = _dose(t) > 0, _size(t, 0.4)
    found = _ask(t, sa.causal_effect, 1 * treated, size * treated, method="partially_linear")
    _record(t, "two values, partially linear", found, size)


@check(runs=2, where=lambda world: world.declared and world.dependence in ("clustered", "panel"))
def causal_fixed_effects(t: Trial) -> None:
    """A trait of each group confounds, and is all that its rows' outcomes share."""
    sample, size = t.sample, _size(t)
    trait = sample.layout.shared(t.rng)
    dose = _dose(t) + trait
    eta = sample.eta + size * dose + 0.5 * t.world.outcome.spread * trait
    firm, y = pd.Categorical(sample.layout.groups), sample.outcomes(eta, related=False)
    data, controls = sample.X.assign(dose=dose, firm=firm, y=y), [*sample.X, "firm"]
    found = t.call(sa.causal_effect, data, "dose", "y", controls=controls, groups="firm")
    _record(t, "fixed effects", found, size)


@check()
def causal_chequerboard(t: Trial) -> None:
    """Two controls confound through the sign of their product, and in no other way."""
    world, X, size = t.world, t.sample.X, _size(t)
    board = 0.4 * np.sign(X["planted"] * X["noise"]).to_numpy()
    dose = board + t.sample.layout.noise(t.rng)
    noise = min(world.resolution * np.sqrt(len(X)), 2 * world.outcome.spread)
    _record(t, "chequerboard", _ask(t, sa.causal_effect, dose, size * dose + noise * board), size)


def _gaussian(world: World) -> bool:
    return world.declared and world.recipe.family == "gaussian"


@check(runs=3, where=_gaussian)
def causal_instrument(t: Trial) -> None:
    lever, hidden, size = _dose(t), t.sample.layout.noise(t.rng), _size(t, 0.5)
    dose = t.rng.choice([0.1, 0.7]) * lever + hidden + _dose(t)
    shift = size * dose + t.world.outcome.dispersion**0.5 * hidden
    found = _ask(t, sa.causal_effect, dose, shift, {"lever": lever}, instrument="lever")
    _record(t, "instrument", found, size)


@check(runs=3, where=_gaussian)
def causal_compliers(t: Trial) -> None:
    """Those who take the treatment anyway are at higher risk, and gain three times as much."""
    offered, hidden, size = _dose(t) > 0, t.sample.layout.noise(t.rng), _size(t, 0.2)
    always, never = hidden > special.ndtri(0.8), hidden < special.ndtri(0.2)
    treated = always | (offered & ~never)
    shift = size * treated * (1 + 2 * always) + t.world.outcome.dispersion**0.5 * hidden
    found = _ask(
        t, sa.causal_effect, 1 * treated, shift, {"lever": 1 * offered}, instrument="lever"
    )
    _record(t, "compliers", found, size)


def _record_curve(t: Trial, claim: str, found, effect) -> None:
    """The curve is centred by the weights that it prints."""
    table, ends = found.table(), found.contrasts().iloc[0]
    truth = np.array([_marginal(t.world, effect(value)) for value in table["value"]])
    band = ["effect", "lower", "upper"]
    t.covers(claim, table.index, table[band], truth - np.average(truth, weights=table["weight"]))
    change = _marginal(t.world, effect(ends["high"])) - _marginal(t.world, effect(ends["low"]))
    t.covers(f"{claim}: contrast", "ends", ends[band], change)
    t.finds(f"{claim}: contrast", "ends", ends["lower"] * ends["upper"] > 0)


@check()
def dose_response(t: Trial) -> None:
    def effect(dose):
        return min(4 * t.world.resolution, 0.5) * (np.logaddexp(0, dose) + np.tanh(dose / 2))

    dose = _dose(t)
    _record_curve(t, "dose response", _ask(t, sa.dose_response, dose, effect(dose)), effect)


@check()
def dose_response_labels(t: Trial) -> None:
    effects = pd.Series([0, 1, -1], ["a", "b", "c"]) * min(6 * t.world.resolution, 0.5)
    dose = pd.Series(effects.index[np.digitize(_dose(t), [-0.5, 0.5])])
    found = _ask(t, sa.dose_response, dose, dose.map(effects).to_numpy())
    pooled = set(found.table()["value"]) - set(effects.index)
    if pooled:
        t.covers("dose response, labels", "pooled", [np.nan] * 3, 0.0)
    else:
        _record_curve(t, "dose response, labels", found, effects.get)


@check()
def causal_verdicts(t: Trial) -> None:
    """SHAP against effects, for a model whose slope in the dose is a multiple of the truth."""
    world, sample = t.world, t.sample
    multiple, verdict = [
        (1, "agrees"),
        (-1, "wrong sign"),
        (8, "spurious"),
        (1 / 8, "understates"),
    ][t.rng.integers(4)]
    size, dose = 0.4 * world.outcome.spread / max(multiple, 1), _dose(t)
    X = pd.DataFrame({"risk": sample.eta, "pull": _pull(world)[sample.index], "dose": dose})
    y, claimed = sample.outcomes(sample.eta + size * dose), sample.eta + multiple * size * dose
    model = sample.train(X, sample.mass * world.outcome.mean(claimed), trees=100)
    graph = "risk -> pull, dose, y\npull -> dose\ndose -> y"
    row = run_audit(t, X, y, model, graph=graph).causal.table().set_index("feature").loc["dose"]
    t.finds("causal verdicts", verdict, row["verdict"] == verdict)
    if row["verdict"] == "cannot be checked":
        t.alarms("causal verdicts", "dose", False)
        return
    low, high = (_marginal(world, size * float(row[end])) for end in ("low", "high"))
    shap, truth = abs(row["shap"]), np.sign(row["shap"]) * (high - low)
    right = {
        "agrees": shap / 4 < truth < 4 * shap or max(shap, abs(truth)) < claimed.std() / 10,
        "wrong sign": truth < 0,
        "spurious": truth < shap / 2,
        "understates": abs(truth) > 2 * shap,
    }
    t.alarms("causal verdicts", "dose", not right[row["verdict"]])
