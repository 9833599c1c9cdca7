"""Evidence on whether a model's features stand in for a protected attribute."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shapaudit.data.bins import Choices
from shapaudit.data.frames import Table, as_name, as_names, require_columns
from shapaudit.data.sample import PerRow, as_sample
from shapaudit.errors import InputError, ModelError
from shapaudit.plots.pricing import plot_gaps
from shapaudit.pricing.experience import Experience
from shapaudit.pricing.prices import for_scoring, prices
from shapaudit.pricing.protected import PARTS, Attribute
from shapaudit.pricing.tables import rows_of, stacked
from shapaudit.result import About, Result, with_notes
from shapaudit.runtime.threads import running
from shapaudit.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class ProxyEvidence(Result):
    """How predictable protected groups are, and how their prices differ.

    It is evidence for a person to weigh, and no finding that a price is fair or lawful.
    """

    relative: bool
    """True if gaps are shares of the reference group's mean, False if they are differences."""
    has_outcome: bool
    _gaps: pd.DataFrame
    _predictability: pd.DataFrame
    _features: pd.DataFrame

    @property
    def title(self) -> str:
        unit = "shares of the reference group's mean" if self.relative else "differences in means"
        return f"Proxy evidence (gaps are {unit})"

    @property
    def about(self) -> About:
        return "model"

    @property
    def varies(self) -> str:
        if self.has_outcome:
            return "The model is fixed. Rows and outcomes vary, and so do shapaudit's own fits."
        return "The model is fixed and rows vary. The part through proxies needs the outcome."

    def table(self, protected: str | None = None) -> pd.DataFrame:
        """Return protected, group, reference, measure, estimate, lower, upper and note.

        The measures are `auc` and `price gap` and, given the outcome, the three parts that add up
        to that gap (`own risk`, `through proxies`, `model error`) and the `direct effect`.
        """
        return rows_of(self._gaps, protected, "protected")

    def predictability(self, protected: str | None = None) -> pd.DataFrame:
        """Return, for each group against all others, its exposure and out-of-fold AUC."""
        return rows_of(self._predictability, protected, "protected")

    def features(self, protected: str | None = None) -> pd.DataFrame:
        """Return how much each feature `reveals` a group, and its part of the `price_gap`.

        Both are gaps in mean SHAP value: the first in the log-odds of being in the group, against
        all others, and the second on the model's link scale, against the reference group.
        """
        return rows_of(self._features, protected, "protected")

    @with_notes
    def plot(self, ax: "Axes | None" = None, *, protected: str | None = None) -> "Axes":
        """Draw each group's price gap and its parts."""
        table = self.table(protected)
        shown = table[table["measure"].isin(["price gap", *PARTS])]
        return plot_gaps(shown, relative=self.relative, ax=ax)


def proxy_evidence(
    model: Any,
    X: Table,
    protected: str | Sequence[str],
    y: PerRow = None,
    *,
    bands: Choices = None,
    weights: PerRow = None,
    exposure: PerRow = None,
    offset: PerRow = None,
    groups: PerRow = None,
    family: str | None = None,
    positive: Any = None,
    output: str | int | None = None,
    level: float = 0.95,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> ProxyEvidence:
    """Measure how far a model's features, and its prices, track protected attributes.

    Parameters
    ----------
    model : fitted model or callable
        Refused if it takes a protected column as an input.
    X : table
        The model's features and the protected columns.
    protected : str or sequence of str
        Columns of labels or numbers. Missing values form a group of their own.
    y : array or column name, optional
        The outcome. Without it the price gap cannot be split into its parts.
    bands : int or mapping, optional
        How to group the protected columns, as in `relativities`. By default a column with more
        than eight values is cut into four ranges, or keeps its seven commonest labels.
    weights, exposure, offset, groups : array or column name, optional
    family : str, optional
        By default it is inferred from the model and `y`.
    output : str or int, optional
        Which output of a model that has several.
    level : float, default=0.95
    seed : int, default=0
    n_jobs : int, optional
    progress : bool, default=False
    positive : label, optional
        Of an outcome with two values, the one to code 1.

    Returns
    -------
    ProxyEvidence
        Each group is compared with the one that has most exposure.
    """
    with running(n_jobs, progress):
        sample = as_sample(
            X,
            y,
            weights=weights,
            exposure=exposure,
            offset=offset,
            groups=groups,
            positive=positive,
        )
        names = list(dict.fromkeys(as_names(as_name(protected, sample.table.columns))))
        require_columns(sample.table.columns, names, "Protected column")
        features = tuple(name for name in sample.features if name not in names)
        if not names or not features:
            raise InputError("Name at least one protected column, and leave at least one feature.")
        sample = replace(sample, features=features)
        study = Study(sample, model, output, family, level=level, seed=seed)
        study = study if y is None else for_scoring(study)
        return study.stating(proxy_evidence_of(study, names, bands))


def proxy_evidence_of(
    study: Study, protected: Sequence[str], bands: Choices = None
) -> ProxyEvidence:
    """Weigh the evidence for columns that are in the sample's table but not among its features."""
    scored, sample = study.scored, study.sample
    for name in protected:
        if name in scored.model.features:
            raise ModelError(
                f"The model takes the protected column {name!r} as an input, so it can price on it "
                "directly and proxies are not the question. Refit the model without it."
            )
    attributes = Attribute.each(sample, protected, bands, study.level)
    price = prices(scored, sample)
    # A column that the model ignores cannot be its proxy.
    used = {
        name: values
        for name, values in zip(scored.model.features, study.shap.values.T, strict=True)
        if name in sample.features and np.ptp(values) > 1e-9 * np.ptp(scored.prediction) > 0
    }
    if not used:
        raise ModelError(
            "The model's prediction does not vary with any feature: it has no proxies."
        )
    if tuple(used) != sample.features:
        study = study.on(sample := replace(sample, features=tuple(used)))
    fit = None if sample.y is None else study.fit
    relative = bool(
        price.min() >= 0 and (fit is None or Experience(sample, price, fit.family).positive)
    )
    gaps, predictability, features = {}, {}, {}
    for name, attribute in attributes.items():
        guess = attribute.guess(sample.features, study.seed)
        predictability[name] = attribute.predictability(guess)
        features[name] = attribute.features(guess, used)
        gaps[name] = attribute.gaps(guess, price, fit, relative)
    tables = (stacked(found, "protected") for found in (gaps, predictability, features))
    return ProxyEvidence(relative, fit is not None, *tables)
