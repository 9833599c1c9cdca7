"""The pictures of the retention example."""

from pathlib import Path

import lightgbm as lgb
from matplotlib.figure import Figure

import shapaudit as sa

IMAGES = Path(__file__).parents[1] / "images"


def main():
    world = sa.datasets.retention
    data = world(10_000)
    X, y = data.drop(columns="Did renew"), data["Did renew"]
    model = lgb.LGBMClassifier(max_depth=2, n_estimators=200, learning_rate=0.05, verbose=-1)
    values = sa.shap_values(model.fit(X, y), X)
    truth = sa.marginal_effects(world)
    checks = sa.audit(data, "Did renew", model=model, graph=world.graph).causal

    figure = Figure(figsize=(11, 5.2), layout="constrained")
    panels = figure.subplots(2, 4, sharey=True)
    for ax, feature in zip(panels.flat, values.mean_abs().index, strict=True):
        truth.overlay(values.dependence(feature, ax), feature)
        ax.set(xlabel=feature, ylabel="")
    panels[0, 0].legend(frameon=False)
    figure.supylabel("SHAP value and true effect (log-odds)", fontsize="medium")
    figure.savefig(IMAGES / "retention-truth.png", dpi=75)

    figure = Figure(figsize=(7.5, 3.8), layout="constrained")
    checks.plot(figure.subplots())
    figure.savefig(IMAGES / "retention-checks.png", dpi=90)


if __name__ == "__main__":
    main()
