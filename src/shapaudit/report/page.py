"""The pack as one HTML file, which needs no script and no network."""

import re
from collections.abc import Iterable, Iterator

from jinja2 import Environment, PackageLoader, StrictUndefined

from shapaudit.auditing.result import Audit
from shapaudit.report import appendices, evidence, factors, opening
from shapaudit.report.blocks import Figure, Figures, Section
from shapaudit.runtime.threads import tracked

_OPTION = re.compile(r"`([a-z_]+)`")  # As messages name one.
_SECTIONS = (
    opening.data,
    opening.performance,
    evidence.importance,
    factors.factors,
    evidence.interactions,
    appendices.proxies,
    appendices.versions,
    appendices.causes,
    appendices.methods,
    appendices.provenance,
)


def render(audit: Audit) -> bytes:
    """Return the page."""
    sections = [section for build in _SECTIONS if (section := build(audit))]
    figures = list(_figures(sections))
    pictures = {id(f): f.picture() for f in tracked(figures, "Drawing", len(figures))}
    templates = Environment(
        loader=PackageLoader("shapaudit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("pack.html").render(
        title=audit.title,
        story=audit.story,
        summary=audit.summary(),
        verdicts=opening.verdicts(audit),
        sections=sections,
        at_options=_OPTION.split,
        picture=lambda figure: pictures[id(figure)],
    )
    return page.encode()


def _figures(sections: Iterable[Section]) -> Iterator[Figure]:
    for section in sections:
        for block in section.blocks:
            yield from block.figures if isinstance(block, Figures) else ()
        yield from _figures(section.parts)
