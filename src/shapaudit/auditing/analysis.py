"""Every method's result on one table and model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from shapaudit.auditing.factors import Factor
from shapaudit.auditing.roles import Roles
from shapaudit.auditing.verdicts import Verdicts
from shapaudit.causal.checks import CausalChecks
from shapaudit.causal.curves import Curves
from shapaudit.explain.importance.result import Importance
from shapaudit.explain.importance.sample_size import SampleSizeCheck
from shapaudit.explain.importance.versions import VersionComparison
from shapaudit.explain.interactions.interactions import Interactions
from shapaudit.explain.shap.result import ShapValues
from shapaudit.pricing.changes import PriceChanges
from shapaudit.pricing.factor_table import Relativities
from shapaudit.pricing.performance import Performance
from shapaudit.pricing.proxies import ProxyEvidence
from shapaudit.result import About, Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Analysis(Result):
    """Verdicts and their evidence. A result that was not asked for, or is `omitted`, is None."""

    heading: str
    roles: Roles
    family: str
    power: float | None
    """The variance power, if the family is Tweedie."""
    family_inferred: bool
    model: str
    """A description of the audited model."""
    model_given: bool
    positive: str | None
    unknown_share: float | None
    other_unknown_share: float | None
    """The same share for the version that the model is compared with."""
    provenance: Mapping[str, str]
    omitted: Mapping[str, str]
    """Why each method that could not be run was not."""
    reconciliation: pd.DataFrame
    evidence: Verdicts
    factors: tuple[Factor, ...]
    shap: ShapValues
    model_importance: Importance
    population_importance: Importance | None
    sample_size: SampleSizeCheck | None
    relativities: Relativities
    interactions: Interactions | None
    performance: Performance | None
    benchmark: Performance | None = None
    """That of shapaudit's own learner, out of fold, if the audited model is the user's."""
    proxies: ProxyEvidence | None = None
    versions: VersionComparison | None = None
    price_changes: PriceChanges | None = None
    causal: CausalChecks | None = None
    story: tuple[str, ...] = ()
    """Paragraphs on what is known to be true, if the data are simulated."""
    truth: Curves | None = None
    """A simulator's true effects."""

    @property
    def title(self) -> str:
        return self.heading

    @property
    def about(self) -> About:
        return "population"

    @property
    def varies(self) -> str:
        return self.evidence.varies

    def verdicts(self) -> pd.DataFrame:
        """Return feature, verdict and reason, the model's most used feature first."""
        return self.evidence.table()

    def table(self) -> pd.DataFrame:
        """Return the verdicts."""
        return self.verdicts()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw what each feature adds, against the materiality threshold."""
        return self.evidence.plot(ax)

    def materiality(self) -> pd.DataFrame | None:
        """Return the population importance table, with each feature's `materiality`."""
        if (found := self.population_importance) is None:
            return None
        verdict = found.material(self.evidence.threshold, scale="link")["verdict"]
        return found.table().assign(materiality=verdict)

    def controls(self) -> pd.DataFrame | None:
        """Return, for each causal effect estimated, why each column is a control or is not."""
        if self.causal is None or not self.causal.curves:
            return None
        tables = {name: found.table() for name, found in self.causal.adjustments.items()}
        return pd.concat(tables, names=["feature"]).reset_index("feature").reset_index(drop=True)

    @property
    def rival(self) -> str | None:
        """What the model is set against in the double lift, if anything."""
        if self.performance is not None and self.price_changes is not None:
            return "the other version"
        held_out = self.performance is not None and self.performance.basis == "held out"
        return "shapaudit's learner" if held_out else None
