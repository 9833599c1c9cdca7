"""How the pack was made, and what it cannot show."""

from collections.abc import Iterator

from shapaudit.auditing.analysis import Analysis
from shapaudit.auditing.topics.topic import Topic, listed
from shapaudit.auditing.topics.verdicts import MEANINGS
from shapaudit.data.bins import LEAST_SHOWN_ROWS
from shapaudit.plots.verdicts import TIMES
from shapaudit.report.blocks import (
    Block,
    Bullets,
    Section,
    Text,
    table,
)

_METHODS = (
    "SHAP values are interventional, with every row as background in proportion to its weight and "
    "exposure. They are on the model's link scale.",
    "Checks against the outcome use shapaudit's learner, or the one given, cross-fitted in five "
    "folds, so they hold even if the audited model was trained on these rows.",
    "Population importance and the outcome's curves correct that learner's bias by one Newton step "
    "on the rows that it did not see. The target follows Whitehouse, Sawarni and Syrgkanis "
    "(arXiv:2602.10532); the estimator is shapaudit's own.",
    "Tests are adjusted for the number of features or pairs by Holm's method. "
    "Intervals hold one at "
    "a time, except those for ranks.",
    "ALE follows Apley and Zhu (arXiv:1612.08468), and H² Friedman and Popescu (2008).",
)
_LIMITS = (
    "This pack is evidence for a reader to weigh. It does not find that a model is fit for use, "
    "fair, or compliant with any rule.",
    "Intervals take the rows, or their groups or blocks of time, as independent draws from one "
    "population. They do not allow for change over time, errors in the data, or selection.",
    "Every verdict is relative to the columns given. A confirmed feature may itself stand in for "
    "something that was not measured.",
    "Undecided means that the data are not enough, and is no evidence of absence.",
    "On a log or logit scale, a typical effect is the exponential of the root mean square on that "
    f"scale: {TIMES}1.2 means that the rate or odds are typically multiplied or divided by 1.2.",
    f"Levels and bands with fewer than {LEAST_SHOWN_ROWS} rows are pooled in every table, plot and "
    "sentence, so that none names one person's value.",
)


def _cautions(audit: Analysis) -> Iterator[str]:
    if audit.omitted:
        yield f"Not done, for the reasons under Methods and limits: {listed(audit.omitted)}."


def _section(audit: Analysis) -> Section:
    meanings = {"Verdict": list(MEANINGS), "Meaning": [m.capitalize() for m in MEANINGS.values()]}
    blocks: list[Block] = [
        table(meanings, words=["Meaning"], badges=["Verdict"]),
        Text(f"All intervals are at the {100 * audit.evidence.level:g}% level."),
        Bullets(_METHODS),
        Text("Limits", "heading"),
        Bullets(
            [*_LIMITS, *(f"{name} was not done. {why}" for name, why in audit.omitted.items())]
        ),
    ]
    return Section("methods", "Methods and limits", blocks)


TOPIC = Topic(cautions=_cautions, section=_section)
