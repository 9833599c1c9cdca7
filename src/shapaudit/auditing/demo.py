"""Audits of the two simulated worlds, whose truth is known."""

from dataclasses import replace

from shapaudit import datasets
from shapaudit.auditing.audit import audit
from shapaudit.auditing.result import Audit
from shapaudit.causal.marginal import marginal_effects
from shapaudit.errors import InputError
from shapaudit.runtime.threads import running, stage

_ROWS = 10_000

_MOTOR = (
    "These policies are simulated, so the truth is known. new_score tracks prior_claims and has no "
    "effect of its own on premium. years_licensed is close to age, and young_driver is age under "
    "25. The one true interaction is a surcharge for young drivers with prior accidents. A random "
    "forest was fitted to premium: see whether its SHAP values, or the verdicts, tell that story.",
)
_RETENTION = (
    "These customers are simulated, so the truth is known, after an example by Dillon, LaRiviere, "
    "Lundberg, Roth and Syrgkanis. Discount and Bugs reported predict renewal only because they "
    "reflect a need for the product that nobody measures. Ad spend follows usage and upgrades, and "
    "does nothing. Sales calls have a large effect, but the credit goes to what they lead to. The "
    "section on causes sets SHAP beside the true effects, and beside what the data can recover.",
)


def run_demo(name: str, *, progress: bool = False) -> Audit:
    """Simulate the "motor" or the "retention" world, fit a model to it, and audit that."""
    if name not in ("motor", "retention"):
        raise InputError(f"There is no demo called {name!r}. Choose motor or retention.")
    with running(progress=progress):
        return _motor() if name == "motor" else _retention()


def _motor() -> Audit:
    from sklearn.ensemble import RandomForestRegressor

    data = datasets.motor(_ROWS).drop(columns=["claims", "exposure"])
    forest = RandomForestRegressor(60, max_features=1 / 3, min_samples_leaf=20, random_state=0)
    with stage("Fitting a random forest"):
        forest.fit(data.drop(columns="premium"), data["premium"])
    title = "Motor premium: a score that only tracks prior claims"
    found = audit(data, "premium", model=forest, title=title, command="shapaudit demo motor")
    return replace(found, story=_MOTOR)


def _retention() -> Audit:
    from lightgbm import LGBMClassifier

    world = datasets.retention
    data = world(_ROWS)
    model = LGBMClassifier(
        max_depth=2, num_leaves=4, n_estimators=200, learning_rate=0.07, verbose=-1
    )
    model.fit(data.drop(columns=world.outcome), data[world.outcome])
    found = audit(
        data,
        world.outcome,
        model=model,
        graph=world.graph,
        title="Customer retention: what predicts is not what works",
        command="shapaudit demo retention",
    )
    return replace(found, story=_RETENTION, truth=marginal_effects(world))
