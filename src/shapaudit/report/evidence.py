"""The sections on which features and pairs matter."""

from functools import partial

from shapaudit.auditing.result import Audit
from shapaudit.explain.importance.result import Importance
from shapaudit.plots.style import bar_height
from shapaudit.report.blocks import (
    Block,
    Figure,
    Figures,
    Section,
    Table,
    Text,
    between,
    caption,
    p_value,
    table,
)
from shapaudit.report.opening import SUMMARY_ROWS, verdicts

_BARS = 20


def importance(audit: Audit) -> Section:
    count = len(audit.factors)
    height = bar_height(max(min(count, _BARS), 6)) + 0.5
    model, population, evidence = (
        audit.model_importance,
        audit.population_importance,
        audit.evidence,
    )
    blocks: list[Block] = [
        Text(
            "Importance is the size of a typical SHAP value. That of the model describes this one "
            "fit, so any feature that it touches is above zero. That of the population is the "
            "importance that the true relation has, and can show whether a feature matters."
        ),
        Figures(
            [
                Figure(
                    partial(found.plot, top_n=_BARS), caption(found, "Typical SHAP values."), height
                )
                for found in (model, population)
                if found is not None
            ]
        ),
        _sizes(audit, population or model),
    ]
    if count > SUMMARY_ROWS:
        blocks += [Text("Every verdict", "heading"), verdicts(audit, count)]
    own = (
        "What each feature adds once all the others are known, which decides its verdict. It is "
        "less than the importance if other features carry the same information. It can be more, "
        "since it counts the whole of each interaction and weights rows by how much their "
        "outcomes tell: for counts, by their expected number."
    )
    figures = [
        Figure(partial(audit.shap.plot, top_n=_BARS), caption(audit.shap), height + 0.5),
        Figure(partial(evidence.plot, top=_BARS), caption(evidence, own), height + 0.5),
        Figure(
            partial(evidence.permutation.plot, top=_BARS),
            caption(evidence.permutation),
            height + 0.5,
        ),
    ]
    if count > 1:
        figures.append(
            Figure(
                partial(evidence.redundancy.plot, top=_BARS),
                caption(evidence.redundancy),
                height + 0.5,
            )
        )
    if audit.sample_size is not None:
        figures.append(Figure(audit.sample_size.plot, caption(audit.sample_size)))
    return Section(
        "importance", "Importance", [*blocks, Text("Other views", "heading"), Figures(figures)]
    )


def _sizes(audit: Audit, found: Importance) -> Table:
    rows, scale = audit.materiality(), audit.evidence.scale
    if rows is None:
        rows = found.table()
    style = scale.amount if found.target == "population" else "{:.3g}".format
    columns = {
        "Feature": rows["feature"],
        "Typical effect": rows["size"].map(style),
        "Interval": between(rows["size_lower"], rows["size_upper"], style),
        "Rank": rows["rank"],
        "Could rank": between(rows["rank_lower"], rows["rank_upper"]),
    }
    words = f"Root mean square SHAP value on the {found.link} scale."
    if found.target == "population":
        columns |= {
            "Adjusted p": rows["p_value_adjusted"].map(p_value),
            "Materiality": rows["materiality"],
        }
        words += f" The threshold is {audit.evidence.threshold_text}."
        if not rows["identified"].all():
            columns["Separable"] = rows["identified"]
            words += " A feature is not separable if others fix part of it."
    words += " The ranges of rank hold for all features at once."
    return table(columns, caption(found, words), badges=["Materiality"])


def interactions(audit: Audit) -> Section | None:
    found = audit.interactions
    if found is None:
        return None
    rows = found.table()
    rows = rows[rows["strength"] > 0].head(max(found.tested, 1))
    if rows.empty:
        return Section("interactions", "Interactions", [Text("The model has no interactions.")])
    columns = {
        "Pair": rows["feature_a"] + " with " + rows["feature_b"],
        "Strength": rows["strength"],
        "H²": rows["h2"].map("{:.2f}".format),
        "Verdict": rows["verdict"],
        "Why": rows["reason"],
    }
    words = (
        f"Strength is the pair's typical joint effect in the model, on the {found.link} scale. H² "
        "is the share of the pair's variation that its two separate curves do not explain."
    )
    figure = Figure(
        partial(found.plot, top=len(rows)), caption(found), bar_height(len(rows)) + 0.4, 7.2
    )
    blocks: list[Block] = [
        Figures([figure]),
        table(columns, words, words=["Why"], badges=["Verdict"]),
    ]
    return Section("interactions", "Interactions", blocks)
