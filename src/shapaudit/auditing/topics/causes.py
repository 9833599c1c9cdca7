"""SHAP against causal effects."""

from functools import partial

import pandas as pd

from shapaudit.auditing.analysis import Analysis
from shapaudit.auditing.topics.topic import Named, Topic, by_kind, sheet
from shapaudit.data.bins import LEAST_SHOWN_ROWS
from shapaudit.plots.style import bar_height
from shapaudit.report.blocks import (
    Block,
    Figure,
    Figures,
    Section,
    Text,
    between,
    caption,
    percent,
    table,
)
from shapaudit.report.pack import Sheet

_SHOWN = 20


def _finding(audit: Analysis) -> str:
    if audit.causal is None:
        return "No causal graph was given, so nothing here says what changing a feature would do."
    table = audit.causal.table()
    kinds = by_kind(table, table["feature"], "verdict", ("wrong sign", "spurious", "understates"))
    return f"SHAP against causal effects, if the graph given is right. {kinds}"


def _sheets(audit: Analysis) -> Named:
    found = audit.causal
    yield from sheet("causal", found)
    if found is not None and (controls := audit.controls()) is not None:
        yield "causal_controls", Sheet("Controls for each effect", "world", "", controls)
        curves = pd.concat([curve.table() for curve in found.curves.values()])
        yield "causal_curves", Sheet("Dose-response curves", found.about, found.varies, curves)
    yield from sheet("true_effects", audit.truth)


def _section(audit: Analysis) -> Section | None:
    found = audit.causal
    if found is None:
        return None
    rows = found.table()
    columns = {
        "Feature": rows["feature"],
        "SHAP": rows["verdict"],
        "Why": rows["reason"],
        "Controls": rows["controls"],
    }
    strength = {
        "Feature": rows["feature"],
        "Moved": between(rows["low"], rows["high"], str),
        "SHAP's change": rows["shap"],
        "Effect": rows["effect"],
        "Interval": between(rows["lower"], rows["upper"]),
        "Overlap": rows["overlap"].map(percent),
        "Robustness": rows["robustness_value"].map(percent),
    }
    if audit.truth is not None:
        true = audit.truth.contrasts().set_index("feature")["effect"]
        strength["True effect"] = rows["feature"].map(true)
    words = (
        f"Changes are in {found.outcome} ({found.unit}). Overlap is the share of the feature's "
        "variation that the controls leave. Robustness is how much of the remaining variation, of "
        "both feature and outcome, a hidden confounder must explain to remove the effect."
    )
    overlay = [curves for curves in (found, audit.truth) if curves is not None]
    panel = partial(audit.shap.dependence, overlay=overlay, least_rows=LEAST_SHOWN_ROWS)
    drawn = [n for n in rows["feature"] if n in found.curves or audit.truth is not None][:_SHOWN]
    blocks: list[Block] = [
        Text(
            "This section alone makes causal claims, and they hold only if the graph below is "
            "right. It asks whether each feature's SHAP curve shows what changing it would do."
        ),
        table(columns, words=["Why", "Controls"], badges=["SHAP"]),
        Figures([Figure(found.plot, caption(found), bar_height(min(len(rows), 25)) + 0.6, 7.2)]),
        table(strength, words),
        Figures([Figure(partial(panel, n), f"{n}: SHAP values and the effect.") for n in drawn]),
        Text("The graph", "heading"),
        Text(found.graph.text(), "code"),
    ]
    if (controls := audit.controls()) is not None:
        columns = {
            "Effect of": controls["feature"],
            "Column": controls["column"],
            "Control": controls["control"],
            "Why": controls["reason"],
        }
        blocks.append(table(columns, words=["Column", "Control", "Why"], most=3 * _SHOWN))
    return Section("causes", "Causes", blocks)


TOPIC = Topic({"Causes": _finding}, sheets=_sheets, section=_section)
