"""The verdict on each feature."""

from shapaudit.auditing.analysis import Analysis
from shapaudit.auditing.topics.topic import Named, Topic, by_kind, sheet
from shapaudit.plots.verdicts import TIMES
from shapaudit.report.blocks import Table, table

SUMMARY_ROWS = 10

MEANINGS = {
    "confirmed": "the model uses it, and it adds information beyond all other features",
    "shared": "its correlated group matters, but the data cannot split the credit",
    "proxy": "the model uses it, but it mostly tracks a feature that matters",
    "noise": "the model uses it, but its effect is shown to be below the threshold",
    "missed": "the model does not use it, yet it adds information",
    "unused": "the model does not use it, and nothing was found",
    "undecided": "the data cannot show whether it matters",
}


def _finding(audit: Analysis) -> str:
    table = audit.verdicts()
    counts = table["verdict"].value_counts()
    rest = table[table["verdict"] != "confirmed"]
    others = by_kind(rest, rest["feature"], "verdict", MEANINGS)
    confirmed = counts.get("confirmed", 0)
    return (
        f"{confirmed} of {len(table)} features {'is' if confirmed == 1 else 'are'} confirmed to "
        f"add information beyond all the others. {others}"
    ).strip()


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
    return sheet("evidence", audit.evidence, "evidence")


TOPIC = Topic({"Verdicts": _finding}, sheets=_sheets)
