"""Running every method once, on shared fits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from shapaudit.auditing.factors import Factor, Methods
from shapaudit.auditing.reconcile import reconcile
from shapaudit.auditing.subject import Subject
from shapaudit.auditing.verdicts import judge
from shapaudit.causal.checks import check_causes
from shapaudit.causal.graph import CausalGraph
from shapaudit.data.batches import Whole
from shapaudit.data.bins import LEAST_SHOWN_ROWS, Banding, Bands, rating_bands
from shapaudit.data.columns import is_categorical
from shapaudit.errors import InputError
from shapaudit.explain.effects.ale_curve import accumulate_over
from shapaudit.explain.effects.ale_residual import residualized
from shapaudit.explain.effects.feature_effect import combine
from shapaudit.explain.effects.outcome_curve import OutcomeCurve, outcome_curves
from shapaudit.explain.importance.model import model_importance_of
from shapaudit.explain.importance.population import population_importance_of
from shapaudit.explain.importance.sample_size import sample_size_of
from shapaudit.explain.importance.versions import compare_scored
from shapaudit.explain.interactions.interactions import assess
from shapaudit.explain.model_scale import refit_on
from shapaudit.explain.shap.result import ShapValues
from shapaudit.explain.shap.values import shap_of
from shapaudit.learning.conditional import Conditionals
from shapaudit.learning.crossfit import CrossFit
from shapaudit.models.model import Scored
from shapaudit.models.parts import Attribution
from shapaudit.pricing.changes import price_changes_of
from shapaudit.pricing.factor_sums import Batch
from shapaudit.pricing.performance import Performance, performance_of
from shapaudit.pricing.prices import prices
from shapaudit.pricing.proxies import proxy_evidence_of
from shapaudit.pricing.relativities import relativities_of
from shapaudit.runtime.threads import stage

T = TypeVar("T")

_RESIDUALIZED = 12
"""The most features, among those that track another, to get a residualized curve."""


@dataclass(eq=False)
class Run:
    """The fits that the methods share."""

    subject: Subject
    fit: CrossFit
    scored: Scored
    banding: Banding
    level: float
    seed: int
    omitted: dict[str, str] = field(default_factory=dict)

    @cached_property
    def bands(self) -> dict[str, Bands]:
        return self.banding(self.fit.sample.table)

    def attempt(self, name: str, method: Callable[..., T], *args: Any, **options: Any) -> T | None:
        """Run a method that the data may be too few or too many for, and note why if they are."""
        try:
            with stage(name):
                return method(*args, **options)
        except InputError as refusal:
            self.omitted[name] = str(refusal)
            return None

    def results(self, threshold: float | None, graph: CausalGraph | None) -> dict[str, Any]:
        """Return the fields of `Audit` that hold the methods' results."""
        fit, scored, sample, roles = self.fit, self.scored, self.fit.sample, self.subject.roles
        options: dict[str, Any] = {"level": self.level, "seed": self.seed}
        with stage("SHAP values"):
            shap = shap_of(scored, sample.mass, self.seed)
            model = model_importance_of(
                scored, sample, Attribution(shap.values, shap.se), **options
            )
        curves = self.attempt("Outcome curves", outcome_curves, fit, self.bands, level=self.level)
        with stage("Relativities"):
            batch = Batch(sample, scored, self.bands)
            relativities = relativities_of(
                batch, self.banding, shap.values, curves=curves, family=fit.family, level=self.level
            )
        population = self.attempt(
            "Population importance", population_importance_of, fit, level=self.level
        )
        size = population and self.attempt(
            "Sample size", sample_size_of, fit, population, seed=self.seed
        )
        conditionals = Conditionals(sample, self.seed)
        with stage("Verdicts"):
            verdicts = judge(
                scored,
                shap.values,
                fit,
                held_out=roles.held_out,
                threshold=threshold,
                conditionals=conditionals,
                **options,
            )
        matched = refit_on(scored.model.link, fit, self.seed)
        pairs = self.attempt(
            "Interactions", assess, scored, sample, fit, matched=matched, **options
        )
        if matched is None:
            curves = None
        elif matched is not fit:
            curves = self.attempt(
                "Outcome curves", outcome_curves, matched, self.bands, level=self.level
            )
        methods = Methods(verdicts, model, population, relativities, pairs)
        with stage("Curves"):
            factors = self._factors(methods, shap, curves or {}, conditionals)
        found: dict[str, Any] = {
            "shap": shap,
            "model_importance": model,
            "population_importance": population,
            "sample_size": size,
            "evidence": verdicts,
            "relativities": relativities,
            "interactions": pairs,
            "factors": factors,
            "reconciliation": reconcile(sample, prices(scored, sample), roles.held_out),
            "performance": self._performance(),
        }
        if self.subject.model is not None:
            found["benchmark"] = self._out_of_fold()
        if roles.protected:
            with stage("Proxies"):
                found["proxies"] = proxy_evidence_of(
                    scored, sample, roles.protected, shap=shap.values, fit=fit, **options
                )
        if (other := self.subject.other) is not None:
            noise = population if matched is fit else None
            if noise is None and matched is not None:
                noise = self.attempt("Refit noise", population_importance_of, matched)
            found["versions"] = self.attempt(
                "Changes in importance",
                compare_scored,
                other,
                scored,
                sample,
                noise=noise,
                **options,
            )
            old, new = prices(other, sample), prices(scored, sample)
            with stage("Price changes"):
                found["price_changes"] = price_changes_of(
                    sample, old, new, family=fit.family, bands=self.bands, **options
                )
        if graph is not None:
            found["causal"] = check_causes(
                sample,
                fit.family,
                graph,
                shap.values,
                shap.feature_names,
                link=scored.model.link,
                **options,
            )
        return found

    def _out_of_fold(self) -> Performance:
        fit = self.fit
        return performance_of(
            fit.sample,
            fit.mean,
            fit.family,
            basis="out-of-fold",
            bands=self.bands,
            level=self.level,
        )

    def _performance(self) -> Performance | None:
        if self.subject.model is None:
            return self._out_of_fold()
        sample, held, other = self.fit.sample, self.subject.roles.held_out, self.subject.other
        rows = np.arange(len(sample)) if held is None else np.flatnonzero(held)
        # Out-of-fold predictions are a fair rival only to a model that has not seen the rows.
        rival = None if held is None else self.fit.mean[rows]
        return self.attempt(
            "Performance",
            performance_of,
            sample.take(rows),
            prices(self.scored, sample)[rows],
            self.fit.family,
            basis="in-sample" if held is None else "held out",
            rival=rival if other is None else prices(other, sample)[rows],
            bands=self.bands
            if held is None
            else rating_bands(sample.take(rows), None, LEAST_SHOWN_ROWS),
            level=self.level,
        )

    def _factors(
        self,
        methods: Methods,
        shap: ShapValues,
        curves: Mapping[str, OutcomeCurve],
        conditionals: Conditionals,
    ) -> tuple[Factor, ...]:
        sample, scored = self.fit.sample, self.scored
        ales = accumulate_over(
            Whole(sample), Whole((sample, scored)), sample.features, None, self.level
        )
        evidence = methods.verdicts.evidence()
        tracking = evidence["feature"][evidence["tracks"].notna() & (evidence["use"] > 0)]
        numeric = [name for name in tracking if not is_categorical(sample.table[name])]
        options = {"level": self.level, "seed": self.seed, "conditionals": conditionals}
        conditional = {
            name: self.attempt(
                f"Residualized ALE of {name}", residualized, scored, sample, name, **options
            )
            for name in numeric[:_RESIDUALIZED]
        }
        factors = []
        for name, verdict, reason in methods.verdicts.table().itertuples(index=False):
            values = shap.values[:, shap.feature_names.index(name)]
            effect = combine(
                sample.table[name],
                sample.mass,
                values,
                ales[name],
                curves.get(name),
                self.seed,
                LEAST_SHOWN_ROWS,
            )
            notes = methods.disagreements(name, effect)
            factors.append(Factor(name, verdict, reason, effect, conditional.get(name), notes))
        return tuple(factors)
