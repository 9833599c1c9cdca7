"""What changed from another version of the model."""

from collections.abc import Iterator
from functools import partial

from shapaudit.auditing.analysis import Analysis
from shapaudit.auditing.topics.performance import comparison
from shapaudit.auditing.topics.topic import Named, Topic, listed, sheet
from shapaudit.plots.style import bar_height
from shapaudit.report.blocks import (
    Block,
    Figure,
    Figures,
    Section,
    between,
    caption,
    number,
    p_value,
    percent,
    table,
)

_SHOWN = 20


def _finding(audit: Analysis) -> str | None:
    if audit.price_changes is None:
        return None
    style = ".1%" if audit.price_changes.relative else ".3g"
    moves = audit.price_changes.table().set_index("measure")
    typical = moves.loc["mean absolute change"]
    text = (
        "The mean price moves by "
        f"{moves.at['change in mean price', 'estimate']:+{style}}. A single "
        f"price moves by {typical['estimate']:{style}} on average, where a mere refit "
        "would move it "
        f"by about {typical['refit_noise']:{style}}."
    )
    text = f"{comparison(audit)} {text}".lstrip()
    if audit.versions is None:
        return text
    table = audit.versions.table()
    flagged = listed(table["feature"][table["verdict"] != "no clear change"]) or "no feature"
    beyond = " beyond refit noise" if audit.versions.kind == "refit" else ""
    return f"{text} Importance changed{beyond} for {flagged}."


def _cautions(audit: Analysis) -> Iterator[str]:
    if share := audit.other_unknown_share:
        yield f"{100 * share:.3g}% of rows have a level that the other version does not know."


def _sheets(audit: Analysis) -> Named:
    moves = audit.price_changes
    yield from sheet("importance_changes", audit.versions)
    yield from sheet("price_changes", moves)
    yield from sheet("price_distribution", moves, "distribution", "Exposure by price change")
    yield from sheet("price_segments", moves, "segments", "Price changes by segment")


def _section(audit: Analysis) -> Section | None:
    moves = audit.price_changes
    if moves is None:
        return None
    rows, style = moves.table(), percent if moves.relative else number
    columns = {
        "From the other version to this": rows["measure"].str.capitalize(),
        "Estimate": rows["estimate"].map(style),
        "Interval": between(rows["lower"], rows["upper"], style),
        "From a mere refit": rows["refit_noise"].map(style),
    }
    figures = [
        Figure(moves.plot, "How much exposure moves by how much.", 4.4),
        Figure(partial(moves.plot, kind="segments"), "Who moves: the clearest segments.", 4.4),
    ]
    blocks: list[Block] = [table(columns, caption(moves)), Figures(figures)]
    if (changes := audit.versions) is not None:
        rows = changes.table()
        columns = {
            "Feature": rows["feature"],
            "Other version": rows["theta_old"],
            "This version": rows["theta_new"],
            "Interval of the change": between(rows["ci_lower"], rows["ci_upper"]),
            "Adjusted p": rows["p_value_adjusted"].map(p_value),
            "Finding": rows["verdict"],
        }
        height = bar_height(max(6, min(len(rows), _SHOWN))) + 0.4
        blocks += [
            Figures([Figure(changes.plot, f"{changes.title}.", height)]),
            table(columns, caption(changes), words=["Finding"], most=_SHOWN),
        ]
    return Section("versions", "Versions", blocks)


TOPIC = Topic({"Versions": _finding}, _cautions, _sheets, _section)
