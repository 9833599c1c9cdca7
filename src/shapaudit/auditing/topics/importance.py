"""Which features matter, and in what order."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from shapaudit.auditing.analysis import Analysis
from shapaudit.auditing.topics.topic import Named, Topic, by_kind, listed, sheet
from shapaudit.auditing.topics.verdicts import SUMMARY_ROWS, group_table, verdict_table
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
from shapaudit.report.pack import Sheet

_LEADERS = 6
_BARS = 20


def _ranking(audit: Analysis) -> str | None:
    population = audit.population_importance
    if population is None:
        return None
    used = audit.model_importance.table().query("theta_hat > 0")
    leaders = [name for name in used["feature"] if name in population.features][:_LEADERS]
    if len(leaders) < 2:
        return None
    orders: dict[str, list[str]] = {"Confirmed": [], "Contradicted": [], "Not confirmed": []}
    for pair in pairwise(leaders):
        a, b = map(population.features.index, pair)
        found = "Contradicted" if population.above[b, a] else "Not confirmed"
        orders["Confirmed" if population.above[a, b] else found].append(" above ".join(pair))
    first = population.table().set_index("feature").loc[leaders[0]]
    best, worst = first["rank_lower"], first["rank_upper"]
    place = f"at number {best}" if best == worst else f"anywhere from {best} to {worst}"
    steps = " ".join(f"{word}: {'; '.join(pairs)}." for word, pairs in orders.items() if pairs)
    return (
        f"SHAP ranks {leaders[0]} first, and the outcome puts it {place}. Each step at the top "
        f"of SHAP's order was checked against the outcome. {steps}"
    )


def _materiality(audit: Analysis) -> str | None:
    if (table := audit.materiality()) is None:
        return None
    kinds = by_kind(table, table["feature"], "materiality", ("material", "undecided", "immaterial"))
    grouped = {name for group in audit.evidence.shared for name in group.features}
    if names := [n for n in table["feature"][table["materiality"] == "immaterial"] if n in grouped]:
        kinds += f" Immaterial alone, but in a group that adds something: {listed(names)}."
    return (
        "Each feature's whole effect, the part that it shares with others included, "
        "is set against "
        f"a threshold of {audit.evidence.threshold_text}. {kinds}"
    )


def _cautions(audit: Analysis) -> Iterator[str]:
    if audit.sample_size is not None and not audit.sample_size.enough:
        yield audit.sample_size.statement
    if not audit.shap.exact:
        yield "This model could only be called, not read, so its SHAP values are sampled."


def _sheets(audit: Analysis) -> Named:
    found = audit.population_importance
    if found is not None and (rows := audit.materiality()) is not None:
        yield "population_importance", Sheet(found.title, found.about, found.varies, rows)
    yield from sheet("orderings", found, "orderings", "Each feature against the next")
    yield from sheet("sample_size", audit.sample_size)
    yield from sheet("model_importance", audit.model_importance)
    yield from sheet("permutation", audit.evidence.permutation)
    yield from sheet("redundancy", audit.evidence.redundancy)


def _section(audit: Analysis) -> Section:
    count = len(audit.evidence.cases)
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
        blocks += [Text("Every verdict", "heading"), verdict_table(audit, count)]
    if evidence.shared:
        blocks += [Text("Correlated groups", "heading"), group_table(audit)]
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
    if len(evidence.redundancy.distances) > 1:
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


def _sizes(audit: Analysis, found: Importance) -> Table:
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
        words = "Root mean square SHAP value" + f", as a factor {scale.unit}" * scale.relative + "."
        columns |= {
            "Adjusted p": rows["p_value_adjusted"].map(p_value),
            "Materiality": rows["materiality"],
        }
        words += f" The threshold is {audit.evidence.threshold_text}."
        if not rows["identified"].all():
            columns["Separable"] = rows["identified"]
            words += (
                " A feature is not separable if others fix part of it, or if unlike learners"
                " disagree about it by more than chance."
            )
    words += " The ranges of rank hold for all features at once."
    return table(columns, caption(found, words), badges=["Materiality"])


TOPIC = Topic({"Ranking": _ranking, "Materiality": _materiality}, _cautions, _sheets, _section)
