"""The strongest pairs of features."""

from functools import partial

from shapaudit.auditing.analysis import Analysis
from shapaudit.auditing.topics.topic import Named, Topic, listed, sheet
from shapaudit.plots.style import bar_height
from shapaudit.report.blocks import Block, Figure, Figures, Section, Text, caption, table


def _finding(audit: Analysis) -> str | None:
    if audit.interactions is None or not audit.interactions.tested:
        return None
    table = audit.interactions.table().dropna(subset="p_value")
    pairs = table["feature_a"] + " with " + table["feature_b"]
    found = [
        f"{words}: {listed(pairs[table['verdict'] == verdict], 4, '; ')}."
        for verdict, words in (("real", "Real"), ("artefact", "Not supported by the outcome"))
        if (table["verdict"] == verdict).any()
    ]
    undecided = int((table["verdict"] == "undecided").sum())
    return " ".join([*found, f"{undecided} of the {len(table)} strongest pairs are undecided."])


def _sheets(audit: Analysis) -> Named:
    return sheet("interactions", audit.interactions)


def _section(audit: Analysis) -> Section | None:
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


TOPIC = Topic({"Interactions": _finding}, sheets=_sheets, section=_section)
