"""The data as read: totals, each column's role, and what is odd about the rows."""

from collections.abc import Iterator

from shapaudit.auditing.analysis import Analysis
from shapaudit.auditing.topics.topic import Named, Topic, listed
from shapaudit.report.blocks import Block, Bullets, Section, number, table
from shapaudit.report.pack import Sheet


def _cautions(audit: Analysis) -> Iterator[str]:
    sample = audit.roles.sample
    yield from audit.roles.dependence
    for words, kept in (("left out", False), ("kept as features", True)):
        if names := [name for name in audit.roles.leaks if (name in sample.features) == kept]:
            yield f"Columns that give the target away, {words}: {listed(names)}."
    assert sample.y is not None
    amounts = sample.weights * sample.y
    if sample.exposure is not None and (lost := (sample.exposure == 0) & (amounts != 0)).any():
        yield (
            f"Rows with zero exposure carry no weight, yet {sample.outcome} is not zero in "
            f"{lost.sum():,} of them. Their total of {number(amounts[lost].sum())}, out of "
            f"{number(amounts.sum())}, is in no rate. Check their exposure."
        )
        amounts = amounts[~lost]
    if amounts.min() >= 0 and len(amounts) >= 1000 and amounts.max() > 0.02 * amounts.sum():
        yield (
            f"One row holds {amounts.max() / amounts.sum():.1%} of the total of {sample.outcome}. "
            "With so heavy a tail, intervals may be too narrow; consider capping large values."
        )
    if sample.groups is None and audit.roles.repeated_rows > 0.1 * len(sample):
        yield (
            f"{audit.roles.repeated_rows / len(sample):.0%} of rows repeat an earlier row's "
            "features. Rows are treated as independent; if repeats are the same customers, the "
            "intervals are too narrow and the performance is flattered."
        )


def _sheets(audit: Analysis) -> Named:
    yield "columns", Sheet("What was done with each column", "data", "", audit.roles.table())
    yield "reconciliation", Sheet("Totals", "data", "", audit.reconciliation.copy())


def _section(audit: Analysis) -> Section:
    totals, columns = audit.reconciliation, audit.roles.table()
    exact = [
        f"{v:,.2f}".removesuffix(".00") if abs(v) >= 10 else f"{v:.4g}" for v in totals["value"]
    ]
    blocks: list[Block] = [
        table({"Item": totals["item"], "Value": exact}, "Check these against the source system."),
        table(
            {name.capitalize(): column for name, column in columns.items()},
            "What was done with each column.",
            words=["Role", "Type", "Note"],
            most=len(columns),
        ),
    ]
    if audit.roles.remarks:
        blocks.append(Bullets(audit.roles.remarks))
    return Section("data", "Data and exposure", blocks)


TOPIC = Topic(cautions=_cautions, sheets=_sheets, section=_section)
