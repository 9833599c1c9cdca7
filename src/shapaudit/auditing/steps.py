"""The audit as a table of steps over one study. Each step is named for the field that it fills."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.auditing.factors import Factor, Methods
from shapaudit.auditing.reconcile import reconcile
from shapaudit.auditing.subject import Subject
from shapaudit.auditing.unread import as_read, groups_among
from shapaudit.auditing.verdicts import Verdicts, judge
from shapaudit.causal.checks import CausalChecks, check_causes
from shapaudit.causal.graph import CausalGraph
from shapaudit.data.columns import is_categorical
from shapaudit.data.players import FeatureGroups
from shapaudit.errors import InputError
from shapaudit.explain.effects.ale_curve import accumulate
from shapaudit.explain.effects.ale_residual import residualized
from shapaudit.explain.effects.feature_effect import DOTS, combine
from shapaudit.explain.effects.outcome_curve import OutcomeCurve, outcome_curves
from shapaudit.explain.importance.model import model_importance_of
from shapaudit.explain.importance.population import population_importance_of
from shapaudit.explain.importance.result import Importance
from shapaudit.explain.importance.sample_size import SampleSizeCheck, sample_size_of
from shapaudit.explain.importance.versions import VersionComparison, compare_studies
from shapaudit.explain.interactions.interactions import Interactions, interactions_of
from shapaudit.explain.rows import drawn_by_mass
from shapaudit.explain.shap.result import ShapValues
from shapaudit.explain.shap.values import shap_of
from shapaudit.models.model import Scored
from shapaudit.pricing.changes import PriceChanges, price_changes_of
from shapaudit.pricing.factor_plan import relativities_of
from shapaudit.pricing.factor_table import Relativities
from shapaudit.pricing.performance import Performance, performance_of
from shapaudit.pricing.prices import prices
from shapaudit.pricing.proxies import ProxyEvidence, proxy_evidence_of
from shapaudit.result import Result
from shapaudit.runtime.threads import stage
from shapaudit.study import Study

T = TypeVar("T")

_RESIDUALIZED = 12
"""The most features, among those that track another, to get a residualized curve."""


@dataclass(frozen=True)
class Step(Generic[T]):
    """Runs on first use, so a step asks for the others that it needs by name."""

    label: str
    method: Callable[["Steps"], T]
    optional: bool
    """Whether the data may be too few or too many for it. It is then omitted, with the reason."""

    def __get__(self, steps: "Steps", owner: Any = None) -> T:
        with stage(self.label):
            found = (
                steps.attempt(self.label, self.method, steps)
                if self.optional
                else self.method(steps)
            )
        if isinstance(found, Result):
            found = steps.study.stating(found)
        return vars(steps).setdefault(self.method.__name__, found)


def step(label: str) -> Callable[[Callable[["Steps"], T]], Step[T]]:
    return lambda method: Step(label, method, False)


def optional(label: str) -> Callable[[Callable[["Steps"], T | None]], Step[T | None]]:
    return lambda method: Step(label, method, True)


@dataclass(eq=False)
class Steps:
    """Every method, run once on the study's shared fits."""

    study: Study
    subject: Subject
    threshold: float | None
    graph: CausalGraph | None
    feature_groups: FeatureGroups
    treatments: Collection[str] | None
    omitted: dict[str, str] = field(default_factory=dict)

    @property
    def read(self) -> Study:
        """The study without the columns that the user's model never reads."""
        return self.study.once(as_read)

    def _grouped(self, study: Study) -> Study:
        """Return the study with each feature group as one player, sharing the same fit."""
        if not self.feature_groups:
            return study
        groups = groups_among(self.feature_groups, study.sample.features)
        grouped = replace(study, feature_groups=groups)
        return grouped.knowing(fit=study.fit) if study is self.read else grouped

    def results(self) -> dict[str, Any]:
        """Run the steps in order."""
        return {name: getattr(self, name) for name, s in vars(Steps).items() if isinstance(s, Step)}

    def attempt(self, label: str, method: Callable[..., T], *args: Any) -> T | None:
        """Run a method that may refuse the data, and note why if it does."""
        try:
            return method(*args)
        except InputError as refusal:
            self.omitted[label] = str(refusal)
            return None

    def _curves(self, study: Study | None) -> dict[str, OutcomeCurve] | None:
        return self.attempt("Outcome curves", study.once, outcome_curves) if study else None

    def _prices(self, scored: Scored) -> Floats:
        return prices(scored, self.study.sample)

    @step("SHAP values")
    def shap(self) -> ShapValues:
        study = self.study
        return shap_of(study.scored, study.sample.mass, study.shap)

    @step("Model importance")
    def model_importance(self) -> Importance:
        return model_importance_of(self._grouped(self.study))

    @step("Relativities")
    def relativities(self) -> Relativities:
        return relativities_of(self.read, self._curves(self.read))

    @optional("Population importance")
    def population_importance(self) -> Importance:
        return self._grouped(self.read).once(population_importance_of)

    @optional("Sample size")
    def sample_size(self) -> SampleSizeCheck | None:
        full = self.population_importance
        return sample_size_of(self._grouped(self.read), full) if full else None

    @step("Verdicts")
    def evidence(self) -> Verdicts:
        return judge(self.study, self.subject.roles.held_out, self.threshold, self.feature_groups)

    @optional("Interactions")
    def interactions(self) -> Interactions:
        return interactions_of(self.read)

    @step("Curves")
    def factors(self) -> tuple[Factor, ...]:
        study, sample = self.study, self.study.sample
        importances = (self.model_importance, self.population_importance)
        methods = Methods(self.evidence, *importances, self.relativities, self.interactions)
        ales, curves = accumulate(study, sample.features), self._curves(self.read.matched) or {}
        cases, told = self.evidence.cases, self.evidence.table().itertuples(index=False)
        tracking = [name for c in cases if c.tracks and not c.idle for name in c.members]
        numeric = [name for name in tracking if not is_categorical(sample.table[name])]
        rows, factors = drawn_by_mass(sample.mass, DOTS, study.seed), []
        for case, (_, verdict, reason) in zip(cases, told, strict=True):
            alone = case.members == (case.feature,)
            reason = reason if alone else f"Judged as part of {case.feature}. {reason}"
            for name in case.members:
                shap = study.shap.values[rows, study.model.features.index(name)]
                effect, left = combine(study, rows, shap, ales[name], curves.get(name)), None
                if name in numeric[:_RESIDUALIZED]:
                    label = f"Residualized ALE of {name}"
                    left = self.attempt(label, residualized, self.read, name)
                notes = methods.disagreements(name, effect) if alone and not case.idle else ()
                left = left and study.stating(left)
                factors.append(Factor(name, verdict, reason, effect, left, notes))
        return tuple(factors)

    @step("Totals")
    def reconciliation(self) -> pd.DataFrame:
        held_out = self.subject.roles.held_out
        return reconcile(self.study.sample, self._prices(self.study.scored), held_out)

    @step("Out-of-fold performance")
    def benchmark(self) -> Performance | None:
        return None if self.study.fit_own else self._out_of_fold()

    def _out_of_fold(self) -> Performance:
        return performance_of(self.study, self.read.fit.mean, "out-of-fold")

    @optional("Performance")
    def performance(self) -> Performance:
        study, held, other = self.study, self.subject.roles.held_out, self.subject.other
        if study.fit_own:
            return self._out_of_fold()
        mean, rival = self._prices(study.scored), None if other is None else self._prices(other)
        if held is None:
            return performance_of(study, mean, "in-sample", rival)
        # Out-of-fold predictions are a fair rival only to a model that has not seen the rows.
        rival, rows = self.read.fit.mean if rival is None else rival, np.flatnonzero(held)
        unseen = replace(study.on(study.sample.take(rows)), base_levels=None)
        return performance_of(unseen, mean[rows], "held out", rival[rows])

    @step("Proxies")
    def proxies(self) -> ProxyEvidence | None:
        protected = self.subject.roles.protected
        return proxy_evidence_of(self.study, protected) if protected else None

    @optional("Changes in importance")
    def versions(self) -> VersionComparison | None:
        other = self.subject.other
        new = self._grouped(self.study)
        return None if other is None else compare_studies(replace(new, given=other), new)

    @step("Price changes")
    def price_changes(self) -> PriceChanges | None:
        if self.subject.other is None:
            return None
        old, new = map(self._prices, (self.subject.other, self.study.scored))
        return price_changes_of(self.study, old, new)

    @step("Causes")
    def causal(self) -> CausalChecks | None:
        return check_causes(self.study, self.graph, self.treatments) if self.graph else None
