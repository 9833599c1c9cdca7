"""The finished audit: every method's result, as objects and as tables."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from shapaudit.auditing.factors import Factor
from shapaudit.auditing.roles import Roles
from shapaudit.auditing.summary import Summary, summarise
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


class Sheet(NamedTuple):
    """A table, with what it shows and what its intervals allow to vary."""

    title: str
    about: str
    varies: str
    table: pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Result):
    """Verdicts and their evidence. A result that was not asked for, or is `omitted`, is None."""

    heading: str
    roles: Roles
    family: str
    family_inferred: bool
    model: str
    """A description of the audited model."""
    model_given: bool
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

    def summary(self) -> Summary:
        """Return the findings and cautions in plain words."""
        return summarise(self)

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

    def sheets(self) -> dict[str, Sheet]:
        """Return every table, by a short name."""
        found = {
            "columns": Sheet("What was done with each column", "data", "", self.roles.table()),
            "reconciliation": Sheet("Totals", "data", "", self.reconciliation.copy()),
        }

        def add(name: str, result: Result | None, view: str = "table", title: str = "") -> None:
            if result is not None:
                table = getattr(result, view)()
                found[name] = Sheet(title or result.title, result.about, result.varies, table)

        add("evidence", self.evidence, "evidence")
        add("population_importance", self.population_importance)
        if (table := self.materiality()) is not None:
            found["population_importance"] = found["population_importance"]._replace(table=table)
        add("orderings", self.population_importance, "orderings", "Each feature against the next")
        add("sample_size", self.sample_size)
        add("model_importance", self.model_importance)
        add("permutation", self.evidence.permutation)
        add("redundancy", self.evidence.redundancy)
        add("performance", self.performance)
        add("calibration", self.performance, "calibration", "Actual against expected by prediction")
        add("actual_expected", self.performance, "by_factor", "Actual against expected by factor")
        if self.rival:
            add("double_lift", self.performance, "double_lift", f"Double lift against {self.rival}")
        add("benchmark", self.benchmark, title="Performance of shapaudit's learner, out of fold")
        add("relativities", self.relativities)
        add("table_distance", self.relativities, "distance", "The factor table against the model")
        found |= self._curves()
        add("interactions", self.interactions)
        add("proxies", self.proxies)
        add("proxy_features", self.proxies, "features", "Features that reveal protected groups")
        add("importance_changes", self.versions)
        add("price_changes", self.price_changes)
        add("price_distribution", self.price_changes, "distribution", "Exposure by price change")
        add("price_segments", self.price_changes, "segments", "Price changes by segment")
        add("causal", self.causal)
        if self.causal is not None and (controls := self.controls()) is not None:
            found["causal_controls"] = Sheet("Controls for each effect", "world", "", controls)
            curves = pd.concat([curve.table() for curve in self.causal.curves.values()])
            found["causal_curves"] = found["causal"]._replace(
                title="Dose-response curves", table=curves
            )
        add("true_effects", self.truth)
        return found

    @property
    def rival(self) -> str | None:
        """What the model is set against in the double lift, if anything."""
        if self.performance is not None and self.price_changes is not None:
            return "the other version"
        held_out = self.performance is not None and self.performance.basis == "held out"
        return "shapaudit's learner" if held_out else None

    def _curves(self) -> dict[str, Sheet]:
        tables = {factor.name: factor.effect.table() for factor in self.factors}
        curves = pd.concat(tables, names=["feature"]).reset_index("feature")
        notes = [(factor.name, note) for factor in self.factors for note in factor.disagreements]
        first = self.factors[0].effect
        found = {
            "curves": Sheet(
                "ALE and the outcome's curves",
                first.about,
                first.varies,
                curves[curves["method"] != "shap"],
            ),
            "disagreements": Sheet(
                "Where methods disagree",
                "model",
                "",
                pd.DataFrame(notes, columns=["feature", "note"]),
            ),
        }
        if ales := {f.name: f.residualized for f in self.factors if f.residualized is not None}:
            table = pd.concat({n: ale.table() for n, ale in ales.items()}, names=["feature"])
            varies = next(iter(ales.values())).varies
            found["residualized_ale"] = Sheet(
                "Residualized ALE", "model", varies, table.reset_index("feature")
            )
        return found

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the pack as .html, .xlsx or .json, by the extension of `path`."""
        from shapaudit.report.save import save

        save(self, path)
