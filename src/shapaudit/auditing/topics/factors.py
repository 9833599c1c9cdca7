"""Each factor's curves and relativities."""

from functools import partial

import pandas as pd

from shapaudit.auditing.analysis import Analysis
from shapaudit.auditing.factors import Factor
from shapaudit.auditing.topics.topic import Named, Topic, listed, sheet
from shapaudit.report.blocks import (
    Block,
    Bullets,
    Figure,
    Figures,
    Section,
    Table,
    Text,
    between,
    caption,
    number,
    percent,
    styled,
    table,
)
from shapaudit.report.pack import Sheet

# Past these many features, the less used get one picture and then none, to keep the file small.
_FULL_PAGES = 25
_PICTURED = 150
_LEVELS = 24

_OWNERS = {"model_relativity": "model", "relativity": "outcome"}
_PRICING = {
    "ratio": "A row's rate is a column's base rate times that column's value for each factor.",
    "odds ratio": (
        "A row's odds are those of a column's base rate times that column's value for each factor."
    ),
    "difference": "A row's mean is a column's base rate plus that column's value for each factor.",
}


def _base_rates(audit: Analysis) -> dict[str, float]:
    """Return the base rate that goes with each column of relativities."""
    found = audit.relativities
    return {"model_relativity": found.model_base_rate, "relativity": found.base_rate}


def _shown_rates(audit: Analysis) -> dict[str, str]:
    """Return the page's columns of relativities, with their base rates as text."""
    rates = {column: f"{rate:.5g}" for column, rate in _base_rates(audit).items()}
    if audit.relativities.source != "outcome":
        del rates["relativity"]
    return rates


def _sheets(audit: Analysis) -> Named:
    found, rates = audit.relativities, _base_rates(audit)
    yield "relativities", Sheet(found.title, found.about, found.varies, found.table())
    bases = pd.DataFrame({"column": list(rates), "base_rate": list(rates.values())})
    title = f"The base rate of each column of relativities. {_PRICING[found.scale]}"
    yield "base_rates", Sheet(title, found.about, "", bases.assign(scale=found.scale))
    yield from sheet("table_distance", found, "distance", "The factor table against the model")

    tables = {factor.name: factor.effect.table() for factor in audit.factors}
    curves = pd.concat(tables, names=["feature"]).reset_index("feature")
    first, curves = audit.factors[0].effect, curves[curves["method"] != "shap"]
    yield "curves", Sheet("ALE and the outcome's curves", first.about, first.varies, curves)
    notes = [(factor.name, note) for factor in audit.factors for note in factor.disagreements]
    rows = pd.DataFrame(notes, columns=["feature", "note"])
    yield "disagreements", Sheet("Where methods disagree", "model", "", rows)
    if ales := {f.name: f.residualized for f in audit.factors if f.residualized is not None}:
        rows = pd.concat({name: ale.table() for name, ale in ales.items()}, names=["feature"])
        varies, rows = next(iter(ales.values())).varies, rows.reset_index("feature")
        yield "residualized_ale", Sheet("Residualized ALE", "model", varies, rows)


def _section(audit: Analysis) -> Section:
    found = audit.relativities
    distance = found.distance()
    styles = [number if name == "mean absolute error" else percent for name in distance["measure"]]
    rates = _shown_rates(audit)
    names = {column: f"The {_OWNERS[column]}'s table" for column in rates}
    columns = {"Distance from the model's predictions": distance["measure"].str.capitalize()}
    for column, name in names.items():
        columns[name] = styled(distance[column], styles)
    words = "A one-way table leaves out interactions and variation within bands."
    blocks: list[Block] = [
        Text(
            "Each factor is shown three ways. Dots are single rows' SHAP values, and the ALE curve "
            "is how the model's prediction moves between nearby values: both describe the model. "
            "The outcome's curve is what the data support, with the learner's shrinkage undone. "
            "Grey bars are exposure."
        ),
        Text(caption(found, "Each has a table of relativities.")),
        table({"Table": names.values(), "Base rate": rates.values()}, _PRICING[found.scale]),
        table(columns, words),
    ]
    tabled = set(found.table()["feature"])
    pages = [_page(audit, k, f, f.name in tabled) for k, f in enumerate(audit.factors)]
    return Section("factors", "Factors", blocks, parts=pages)


def _page(audit: Analysis, place: int, factor: Factor, tabled: bool) -> Section:
    """A column that the model never reads is not `tabled`: it has no curves or relativities."""
    name, figures = factor.name, []
    if place < _PICTURED and tabled:
        figures.append(Figure(factor.effect.plot, factor.effect.varies, 3.6))
    if place < _FULL_PAGES:
        if tabled:
            words = "The table below, against the base level."
            figures.append(Figure(partial(audit.relativities.plot, feature=name), words, 3.6))
        if (fit := audit.performance) is not None:
            words = f"Actual against expected, {fit.basis}. Outcomes vary; predictions are fixed."
            figures.append(Figure(partial(fit.plot, feature=name), words, 2.9))
        if (ale := factor.residualized) is not None:
            words = "The model's response to the part of it that other features do not predict."
            figures.append(Figure(ale.plot, f"{words} {ale.varies}", 2.9))
    notes = factor.disagreements or ["No notable disagreement between the methods was found."]
    blocks: list[Block] = [Text(factor.reason), Figures(figures)]
    if tabled:
        blocks = [blocks[0], Bullets(notes), blocks[1], _levels(audit, name)]
    return Section(f"factor-{place + 1}", name, blocks, factor.verdict)


def _levels(audit: Analysis, name: str) -> Table:
    found = audit.relativities
    rows, words = found.table(name), ""
    if len(rows) > _LEVELS:
        words = f"The {_LEVELS} of {len(rows):,} levels with most exposure; the workbook has all."
        rows = rows[
            (rows["exposure"].rank(ascending=False, method="first") <= _LEVELS) | rows["is_base"]
        ]
    style = number if found.scale == "difference" else "{:.3f}".format
    kind = "relativity" if found.scale == "ratio" else found.scale
    intervals = between(rows["lower"], rows["upper"], style)
    columns = {
        "Level": rows["level"],
        "Exposure" if audit.roles.sample.exposure is not None else "Weight": rows["exposure"],
        f"Model's {kind}": rows["model_relativity"].map(style),
    }
    if found.source == "outcome":
        columns[f"Outcome's {kind}"] = rows["relativity"].map(style)
    columns["Interval"] = [
        "base" if base else text for base, text in zip(rows["is_base"], intervals, strict=True)
    ]
    rates = (f"{rate} for the {_OWNERS[c]}'s column" for c, rate in _shown_rates(audit).items())
    return table(columns, f"The base rate is {listed(rates)}. {words}")


TOPIC = Topic(sheets=_sheets, section=_section)
