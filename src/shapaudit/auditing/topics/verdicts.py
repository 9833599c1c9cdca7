"""The verdict on each feature."""

import pandas as pd

from shapaudit.auditing.analysis import Analysis
from shapaudit.auditing.reasons import joint_effect, listed_few
from shapaudit.auditing.topics.topic import Named, Topic, by_kind, listed, sheet
from shapaudit.plots.verdicts import TIMES
from shapaudit.report.blocks import Table, between, table

SUMMARY_ROWS = 10

_GROUPS_TOLD = 3

MEANINGS = {
    "confirmed": "the model uses it, and it adds information beyond the model's other features",
    "shared": "its correlated group matters, but the data cannot split the credit",
    "minor": "the model uses it, and it adds something of its own, shown to be below the threshold",
    "proxy": "the model uses it, but it only tracks a feature that matters",
    "noise": "the model uses it, but nothing was found, and any effect is below the threshold",
    "missed": "the model does not use it, yet it adds information beyond the model's features",
    "unused": "the model does not use it, and nothing was found",
    "undecided": "the data cannot show whether it matters",
}


def _finding(audit: Analysis) -> str:
    table = audit.verdicts()
    counts = table["verdict"].value_counts()
    rest = table[table["verdict"] != "confirmed"]
    others = by_kind(rest, rest["feature"], "verdict", MEANINGS)
    confirmed = counts.get("confirmed", 0)
    evidence = audit.evidence
    if cleared := [case.feature for case in evidence.cases if case.cleared]:
        which = cleared[0] if len(cleared) == 1 else f"all {len(cleared)} {_kinds(table)} features"
        lost = f"{evidence.scale.amount(evidence.dropped)} {evidence.scale.unit}"
        others += f" Dropping {which} loses a typical effect of at most {lost}."
    return (
        f"{confirmed} of {len(table)} features {'is' if confirmed == 1 else 'are'} confirmed to "
        f"add information beyond the model's others. {others}"
    ).strip()


def _kinds(table: pd.DataFrame) -> str:
    return listed(kind for kind in ("minor", "proxy", "noise") if kind in set(table["verdict"]))


def _groups(audit: Analysis) -> str:
    evidence = audit.evidence
    told = [
        f"{listed_few(group.features)} together add "
        f"{joint_effect(group, evidence.scale, evidence.level)}."
        for group in evidence.shared[:_GROUPS_TOLD]
    ]
    if len(evidence.shared) > _GROUPS_TOLD:
        told.append(f"All {len(evidence.shared)} groups are under Importance.")
    return " ".join(told)


def group_table(audit: Analysis) -> Table:
    """Return the joint effect of each correlated group."""
    rows, scale = audit.evidence.groups(), audit.evidence.scale
    columns = {
        "Features": rows["features"],
        "Typical effect": rows["own"].map(scale.amount),
        "Interval": between(rows["own_lower"], rows["own_upper"], scale.amount),
    }
    words = f"What each group adds {scale.unit}, once the features outside it are known."
    return table(columns, words, words=["Features"])


def verdict_table(audit: Analysis, most: int = SUMMARY_ROWS) -> Table:
    """Return the verdicts of the `most` used features."""
    found = audit.verdicts()
    words = "In order of the model's use. No verdict is a causal claim."
    if len(found) > most:
        words = f"The {most} that the model uses most; all {len(found)} are under Importance."
    if audit.evidence.scale.relative:
        words += f" Effects have no direction: {TIMES}1.2 means multiplied or divided by 1.2."
    found = found.head(most)
    columns = {"Feature": found["feature"], "Verdict": found["verdict"], "Why": found["reason"]}
    return table(columns, words, words=["Why"], badges=["Verdict"], most=most)


def _sheets(audit: Analysis) -> Named:
    yield from sheet("evidence", audit.evidence, "evidence")
    if audit.evidence.shared:
        yield from sheet("groups", audit.evidence, "groups", "What correlated groups add together")


TOPIC = Topic({"Verdicts": _finding, "Correlated groups": _groups}, sheets=_sheets)
