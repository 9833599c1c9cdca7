"""Whether the features stand in for protected columns."""

from functools import partial

import numpy as np
import pandas as pd

from shapaudit.auditing.analysis import Analysis
from shapaudit.auditing.topics.topic import Named, Topic, sheet, with_interval
from shapaudit.plots.style import bar_height
from shapaudit.report.blocks import (
    Block,
    Bullets,
    Figure,
    Figures,
    Section,
    Text,
    between,
    caption,
    number,
    percent,
    styled,
    table,
)

_SHOWN = 20
_MEASURES = (
    "AUC: how well the features tell the group from all others, where 0.5 is chance "
    "and 1 is certain.",
    "Price gap: the group's mean prediction against the reference group's. The next "
    "three add up to it.",
    "Own risk: the part due to the features' own effects on the outcome, with the "
    "group held fixed.",
    "Through proxies: the part that arises because the features stand in for the group itself.",
    "Model error: the part by which the model departs from what the outcome supports.",
    "Direct effect: the difference in outcome between the groups among rows with the "
    "same features.",
)


def _finding(audit: Analysis) -> str | None:
    if audit.proxies is None:
        return None
    style, sentences = "+.1%" if audit.proxies.relative else "+.3g", []
    for name, own in audit.proxies.table().groupby("protected", sort=False):
        gaps = own[own["measure"] == "price gap"]
        widest = gaps.iloc[int(np.argmax(gaps["estimate"].abs().fillna(0)))]
        rows = own[own["group"] == widest["group"]].set_index("measure")
        text = (
            f"The features tell {name} {widest['group']} apart with an AUC of "
            f"{with_interval(rows.loc['auc'], '.2f')}, where 0.5 is chance. Its mean price differs "
            f"from that of {widest['reference']} by {with_interval(widest, style)}"
        )
        if "through proxies" in rows.index and pd.notna(rows.at["through proxies", "estimate"]):
            part = with_interval(rows.loc["through proxies"], style)
            text += f", of which {part} runs through proxies"
        sentences.append(f"{text}.")
    return " ".join(sentences)


def _sheets(audit: Analysis) -> Named:
    yield from sheet("proxies", audit.proxies)
    title = "Features that reveal protected groups"
    yield from sheet("proxy_features", audit.proxies, "features", title)


def _section(audit: Analysis) -> Section | None:
    found = audit.proxies
    if found is None:
        return None
    blocks: list[Block] = [
        Text(
            "Protected columns are never inputs of the model. The question is whether "
            "others stand in for them."
        ),
        Bullets(_MEASURES),
    ]
    for name in audit.roles.protected:
        rows, features = found.table(name), found.features(name)
        styles = [percent if found.relative and m != "auc" else number for m in rows["measure"]]
        cells = [styled(rows[column], styles) for column in ("estimate", "lower", "upper")]
        columns = {
            "Group": rows["group"],
            "Against": rows["reference"].where(rows["measure"] != "auc", "all others"),
            "Measure": rows["measure"].replace("auc", "AUC"),
            "Estimate": cells[0],
            "Interval": between(cells[1], cells[2], str),
        }
        if rows["note"].fillna("").astype(bool).any():
            columns["Note"] = rows["note"].fillna("")
        features = features.sort_values("reveals", key=abs, ascending=False)
        revealing = {
            "Feature": features["feature"],
            "Group": features["group"],
            "Reveals the group": features["reveals"],
            "Part of the price gap": features["price_gap"],
        }
        words = (
            "Gaps in mean SHAP value: in the log-odds of being in the group, and in the model's "
            f"prediction on the {audit.shap.link} scale."
        )
        height = bar_height(max(4, 2 * len(rows) // 3))
        blocks += [
            Text(name, "heading"),
            Figures([Figure(partial(found.plot, protected=name), f"{found.title}.", height)]),
            table(columns, caption(found), words=["Against", "Measure", "Note"]),
            table(revealing, words, words=["Group"], most=_SHOWN),
        ]
    return Section("proxies", "Proxies for protected columns", blocks)


TOPIC = Topic({"Proxies": _finding}, sheets=_sheets, section=_section)
