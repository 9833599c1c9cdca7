"""The finished audit, which puts its topics together as a pack."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from shapaudit.auditing.analysis import Analysis
from shapaudit.auditing.topics import (
    causes,
    data,
    factors,
    importance,
    interactions,
    methods,
    performance,
    proxies,
    verdicts,
    versions,
)
from shapaudit.report.blocks import Section
from shapaudit.report.pack import Pack, Sheet, Summary
from shapaudit.report.save import save

TOPICS = (
    verdicts.TOPIC,
    data.TOPIC,
    performance.TOPIC,
    importance.TOPIC,
    factors.TOPIC,
    interactions.TOPIC,
    proxies.TOPIC,
    versions.TOPIC,
    causes.TOPIC,
    methods.TOPIC,
)
"""In the order of the summary, the page and the workbook."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Analysis):
    """Verdicts and their evidence. A result that was not asked for, or is `omitted`, is None."""

    inputs: tuple[Path, ...] = ()
    """The files that were read, which `save` will not replace."""

    def summary(self) -> Summary:
        """Return the findings and cautions in plain words. They never declare compliance."""
        texts = {name: say(self) for topic in TOPICS for name, say in topic.findings.items()}
        cautions = tuple(text for topic in TOPICS for text in topic.cautions(self))
        return Summary(self._scope(), {n: text for n, text in texts.items() if text}, cautions)

    def sheets(self) -> dict[str, Sheet]:
        """Return every table, by a short name."""
        return {name: sheet for topic in TOPICS for name, sheet in topic.sheets(self)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the pack as .html, .xlsx or .json, by the extension of `path`."""
        evidence = self.evidence
        pack = Pack(
            title=self.title,
            facts={
                "target": self.roles.sample.target,
                "positive": self.positive,
                "family": self.family,
                "power": self.power,
                "model": self.model,
                "unknown_share": self.unknown_share,
                "level": evidence.level,
                "threshold": evidence.threshold,
            },
            notes=self.notes,
            story=self.story,
            summary=self.summary(),
            verdicts=Sheet(evidence.title, evidence.about, evidence.varies, self.verdicts()),
            opening=verdicts.verdict_table(self),
            remarks=self.roles.remarks,
            omitted=self.omitted,
            sheets=self.sheets,
            sections=self._sections,
            provenance=self.provenance,
        )
        save(pack, Path(path), self.inputs)

    def _sections(self) -> Iterator[Section]:
        return filter(None, (topic.section(self) for topic in TOPICS))

    def _scope(self) -> str:
        sample, target = self.roles.sample, self.roles.sample.outcome
        if sample.exposure is not None:
            target += f" per unit of {self.roles.options.get('exposure', 'exposure')}"
        power = "" if self.power is None else f" with power {self.power:g}"
        how = "inferred" if self.family_inferred else "as set"
        model = self.model if self.model_given else f"{self.model}, since none was given"
        return (
            f"{len(sample):,} rows and {len(sample.features)} features explain {target} "
            f"({self.family} family{power}, {how}). The model: {model}. {self.notes}"
        ).rstrip()
