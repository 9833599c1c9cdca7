"""Building a factor table: bands, mean SHAP values, their errors, and the base rate."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shapaudit.arrays import Floats
from shapaudit.data.batches import Batches, Whole
from shapaudit.data.bins import Banding
from shapaudit.errors import InputError
from shapaudit.explain.effects.outcome_curve import OutcomeCurve
from shapaudit.inference.intervals import Inference
from shapaudit.inference.means import BandTotals, band_totals
from shapaudit.models.links import IDENTITY, LOG, LOGIT, Link
from shapaudit.models.model import Model
from shapaudit.pricing.factor_sums import Batch, Tariff, distance, information
from shapaudit.pricing.factor_table import Relativities, Source
from shapaudit.pricing.prices import known_dispersion, known_family, may_be_count
from shapaudit.pricing.scales import rescale, to_link, to_mean
from shapaudit.pricing.tables import stacked
from shapaudit.regression.bands import check_band_count, overlap
from shapaudit.regression.families import Family
from shapaudit.regression.solver import invert
from shapaudit.study import Study

_SCALES = {"ratio": LOG, "odds ratio": LOGIT, "difference": IDENTITY}


def check_scale(scale: str | None) -> None:
    if scale is not None and scale not in _SCALES:
        raise InputError(f"Unknown scale {scale!r}. Choose from {', '.join(_SCALES)}.")


def check_bands(study: Study) -> None:
    """Refuse too many bands, if even the model's own relativities would need a fit on them all."""
    cuts = study.banding.cuts.values()
    if known_dispersion(known_family(study), None):
        check_band_count(cuts)


def relativities_of(
    study: Study,
    curves: Mapping[str, OutcomeCurve] | None = None,
    scale: str | None = None,
    dispersion: float | None = None,
) -> Relativities:
    """Build the table. The family and `dispersion` give the fit's variance if no curves do."""
    check_scale(scale)
    banding, pairs = study.banding, study.pairs
    if isinstance(pairs, Whole):
        batches: Batches[Batch] = Whole(Batch(study.sample, study.scored, study.bands))
    else:
        batches = pairs.derive(lambda pair: Batch(*pair, banding(pair[0].table)))
    plan = _Plan(batches, study.model, banding, scale, study.level)
    return plan.carry_out(study, curves, dispersion)


@dataclass(frozen=True, eq=False)
class _Plan:
    """The batches with their bands, and the options."""

    batches: Batches[Batch]
    model: Model
    banding: Banding
    scale: str | None
    level: float

    def carry_out(
        self, study: Study, curves: Mapping[str, OutcomeCurve] | None, dispersion: float | None
    ) -> Relativities:
        family = known_family(study)
        known = known_dispersion(family, dispersion)
        fitted = family if curves is None and known is not None else None
        if fitted is not None:
            check_band_count(self.banding.cuts.values())
        sums, (average, negative, above_one), gram = self._sum(study, fitted)
        own = {name: _shifted(s.means(self.level), average) for name, s in sums.items()}
        sides = {"model_relativity": _Side(own, self.model.link, average, Batch.prices)}
        if curves is not None:
            values = {name: _shifted(c.inference, c.base) for name, c in curves.items()}
            some = next(iter(curves.values()))
            sides["relativity"] = _Side(values, some.link, some.base, lambda b: b.sample.response)
        scale = self._scale(sides.values(), family, negative > 0, above_one > 0)
        link = _SCALES[scale]
        sides = {name: side.on(link) for name, side in sides.items()}

        source: Source = "rows"
        shown, overlaps = sides["model_relativity"].values, {}
        rows = next(iter(sums.values())).rows.sum()
        per_row = float(to_mean(self.model.link, average)) * self.banding.mass / rows
        if curves is not None:
            # An input that the outcome was not checked against keeps the model's relativities.
            checked = sides["relativity"].values
            shown = {name: checked.get(name, _unbounded(found)) for name, found in shown.items()}
            sides["relativity"] = replace(sides["relativity"], values=shown)
            source, overlaps = "outcome", {name: curve.overlap for name, curve in curves.items()}
        elif fitted and gram is not None and known and (dispersion or may_be_count(per_row)):
            source, (shown, overlaps) = "information", _with_fit(shown, link, fitted, gram, known)
        tariffs = {name: self._tariff(side) for name, side in sides.items()}

        display = np.asarray if link == IDENTITY else np.exp
        tables = {}
        for name, found in shown.items():
            is_base = np.arange(len(found.estimate)) == self.banding.bases[name]
            found = found.centred(is_base.astype(np.float64))
            mass, first, second = sums[name].sums.T
            tables[name] = pd.DataFrame(
                {
                    "level": self.banding.cuts[name].labels,
                    "relativity": display(found.estimate),
                    "lower": display(found.lower),
                    "upper": display(found.upper),
                    "exposure": mass,
                    "rows": sums[name].rows.astype(np.int64),
                    "is_base": is_base,
                    "model_relativity": display(tariffs["model_relativity"].effects[name]),
                    "mean_shap": first / mass,
                    "shap_std": np.sqrt(np.maximum(second / mass - (first / mass) ** 2, 0)),
                    "overlap": overlaps.get(name, np.nan),
                    "interval": "rows only" if source == "rows" else "rows and fit",
                }
            )
        errors = self.batches.total(
            lambda batch: {name: tariff.errors(batch) for name, tariff in tariffs.items()}
        )
        relative = negative == 0
        distances = pd.DataFrame({name: distance(sum_, relative) for name, sum_ in errors.items()})
        rates = [float(to_mean(link, np.array(tariff.base))) for tariff in tariffs.values()]
        distances = distances.reset_index(names="measure")
        return Relativities(scale, rates[-1], rates[0], source, stacked(tables), distances)

    def _sum(
        self, study: Study, family: Family | None
    ) -> tuple[dict[str, BandTotals], Floats, Floats | None]:
        """Return the sums by band, some means of the predictions, and the information matrix."""
        total, seed, background = self.banding.mass, study.seed, None
        shap = study.shap.values if isinstance(self.batches, Whole) else None
        if shap is None:
            background = self.batches.total(
                lambda batch: batch.scored.as_background(batch.sample.mass / total), "Background"
            )

        def sums(batch: Batch) -> tuple[dict[str, BandTotals], Floats, Floats | None]:
            values = (
                shap if background is None else batch.scored.attribute(background, seed=seed).values
            )
            assert values is not None
            columns = zip(batch.bands.items(), values.T, strict=True)
            eta, mass, groups = batch.scored.prediction, batch.sample.mass, batch.sample.groups
            mean = to_mean(batch.scored.model.link, eta)
            return (
                {
                    name: band_totals(cut.index, len(cut.labels), mass, phi, phi**2, groups)
                    for (name, cut), phi in columns
                },
                np.array([eta, mean < 0, mean > 1]) @ batch.sample.mass / total,
                None if family is None else information(batch, family),
            )

        return self.batches.total(sums, "Relativities")

    def _scale(
        self, sides: Collection["_Side"], family: Family | None, negative: bool, above_one: bool
    ) -> str:
        """Return the scale asked for, or the first that suits the model."""
        link = self.model.link
        chance = link != LOG and family is not None and family.name == "binomial" and not above_one
        scale = self.scale or ("odds ratio" if link == LOGIT or chance else "ratio")
        if self.scale is None and (negative or link.inverse is None):
            return "difference"
        for side in sides:
            for name, found in side.on(_SCALES[scale]).values.items():
                if np.isfinite(found.estimate).all():
                    continue
                if self.scale is None:
                    return "difference"
                raise InputError(
                    f"At some level of {name!r} the mean is too low or too high for the {scale} "
                    "scale. Pass scale='difference'."
                )
        return scale

    def _tariff(self, side: "_Side") -> Tariff:
        bases = self.banding.bases
        at_base = {name: found.estimate[bases[name]] for name, found in side.values.items()}
        effects = {name: found.estimate - at_base[name] for name, found in side.values.items()}
        base = side.middle + sum(value - side.middle for value in at_base.values())
        tariff = Tariff(side.link, base, effects)
        return tariff.balanced(self.batches.total(lambda b: tariff.totals(b, side.aim(b))))


@dataclass(frozen=True, eq=False)
class _Side:
    """The model's view of the features, or the outcome's, on the scale of `link`."""

    values: Mapping[str, Inference]
    """For each band, `middle` plus its mean SHAP value."""
    link: Link
    middle: float
    aim: Callable[[Batch], Floats]
    """The per-row values whose total the table should match."""

    def on(self, link: Link) -> "_Side":
        values = {name: rescale(found, self.link, link) for name, found in self.values.items()}
        middle = float(to_link(link, to_mean(self.link, np.array(self.middle))))
        return _Side(values, link, middle, self.aim)


def _shifted(effects: Inference, base: float) -> Inference:
    return replace(effects, estimate=effects.estimate + base)


def _unbounded(values: Inference) -> Inference:
    return replace(values, covariance=values.covariance * np.nan)


def _with_fit(
    own: Mapping[str, Inference], link: Link, family: Family, gram: Floats, dispersion: float
) -> tuple[dict[str, Inference], dict[str, float]]:
    """Add to each feature's covariance that of its coefficients in a GLM on all the bands."""
    inverse = invert(gram, 1.0 if family.name == "gaussian" else dispersion)
    start, widened, overlaps = 0, {}, {}
    for name, found in own.items():
        block = slice(start, start := start + len(found.estimate))
        fit = Inference(found.estimate, dispersion * inverse[block, block])
        at = to_link(family.link, family.inside(to_mean(link, found.estimate)))
        added = rescale(replace(fit.centred(np.diag(gram)[block]), estimate=at), family.link, link)
        widened[name] = found.plus(added.covariance)
        overlaps[name] = overlap(gram, inverse, block)
    return widened, overlaps
