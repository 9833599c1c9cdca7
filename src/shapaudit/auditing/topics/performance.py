"""How well the model predicts, and whether its totals are right."""

from collections.abc import Iterator
from functools import partial

from shapaudit.auditing.analysis import Analysis
from shapaudit.auditing.topics.topic import Named, Topic, sheet, with_interval
from shapaudit.pricing.performance import Performance
from shapaudit.report.blocks import (
    Block,
    Figure,
    Figures,
    Section,
    Table,
    Text,
    between,
    caption,
    number,
    table,
)

_METRICS = {
    "deviance": "Mean deviance",
    "deviance explained": "Share of deviance explained",
    "gini": "Gini",
    "normalised gini": "Gini over that of a perfect ranking",
    "auc": "AUC",
}


def _finding(audit: Analysis) -> str | None:
    if audit.performance is None:
        return None
    metrics, basis = audit.performance.table().set_index("metric"), audit.performance.basis
    where = {
        "in-sample": "In-sample, which may flatter it, the model",
        "held out": "On held-out rows the model",
        "out-of-fold": "On rows that it was not fitted to, the same learner",
    }[basis]
    explained = with_interval(metrics.loc["deviance explained"], ".1%")
    text = f"{where} explains {explained} of the deviance"
    for name, words in (("auc", "an AUC"), ("gini", "a Gini")):
        if name in metrics.index:
            text += f", with {words} of {with_interval(metrics.loc[name], '.3f')}"
            break
    if "actual / expected" in metrics.index:
        level = f"over expected is {with_interval(metrics.loc['actual / expected'], '.3f')}"
    else:
        level = f"less expected is {with_interval(metrics.loc['actual - expected'], '+.3g')}"
    contest = comparison(audit) if audit.price_changes is None else ""
    return f"{text}. Actual {level}. {contest}".rstrip()


def comparison(audit: Analysis) -> str:
    """Say whether the model or its rival predicts better, if it has one."""
    if audit.performance is None or audit.rival is None:
        return ""
    metrics = audit.performance.table().set_index("metric")
    gain = 100 * metrics.loc["deviance explained, gain on the other model"].drop("basis")
    winner = f"Neither this model nor {audit.rival} is shown to predict better"
    if gain["lower"] > 0:
        winner = f"This model predicts better than {audit.rival}"
    elif gain["upper"] < 0:
        winner = f"This model predicts worse than {audit.rival}"
    seen = ", in-sample, which favours whichever fits more noise"
    return (
        f"{winner}{seen * (audit.performance.basis == 'in-sample')}: its gain in deviance "
        f"explained is {with_interval(gain, '+.2f')} percentage points."
    )


def _cautions(audit: Analysis) -> Iterator[str]:
    if audit.performance is None:
        return
    metrics = audit.performance.table().set_index("metric")
    if metrics["lower"]["deviance explained"] <= 0:
        yield (
            "The model is not shown to predict better than a constant, so its SHAP values and "
            "relativities may describe noise."
        )
    if "actual / expected" in metrics.index:
        ratio = metrics.loc["actual / expected"]
        if ratio["lower"] > 1.05 or ratio["upper"] < 0.95:
            yield (
                f"The outcome is {with_interval(ratio, '.2f')} times what the model expects. Check "
                "that it predicts this target per unit of exposure, with any offset given."
            )


def _sheets(audit: Analysis) -> Named:
    own = audit.performance
    yield from sheet("performance", own)
    yield from sheet("calibration", own, "calibration", "Actual against expected by prediction")
    yield from sheet("actual_expected", own, "by_factor", "Actual against expected by factor")
    if audit.rival:
        yield from sheet("double_lift", own, "double_lift", f"Double lift against {audit.rival}")
    title = "Performance of shapaudit's learner, out of fold"
    yield from sheet("benchmark", audit.benchmark, title=title)


def _section(audit: Analysis) -> Section | None:
    own = audit.performance
    if own is None:
        return None
    blocks: list[Block] = []
    if not audit.model_given:
        blocks.append(
            Text(
                "The audited model was fitted to every row, so these figures are those of the same "
                "learner fitted five times, each time scored on the fifth of the rows left out."
            )
        )
    blocks.append(_metrics(own, f"The model, {own.basis}"))
    if audit.benchmark is not None:
        blocks.append(_metrics(audit.benchmark, "For comparison: shapaudit's learner, out-of-fold"))
    figures = [Figure(own.plot, f"Calibration, {own.basis}: points should lie on the diagonal.")]
    if "actual / expected" in set(own.table()["metric"]):
        words = f"Lift, {own.basis}: the steeper, the better the model tells risks apart."
        figures.append(Figure(partial(own.plot, kind="lift"), words))
    if audit.rival:
        words = f"Double lift against {audit.rival}: the outcome follows the better model."
        figures.append(Figure(partial(own.plot, kind="double_lift"), words))
    return Section("performance", "Performance", [*blocks, Figures(figures)])


def _metrics(found: Performance, heading: str) -> Table:
    rows = found.table()
    names = [_METRICS.get(name, name.capitalize()) for name in rows["metric"]]
    intervals = between(rows["lower"], rows["upper"], number)
    return table(
        {heading: names, "Estimate": rows["estimate"], "Interval": intervals}, caption(found)
    )


TOPIC = Topic({"Performance": _finding}, _cautions, _sheets, _section)
