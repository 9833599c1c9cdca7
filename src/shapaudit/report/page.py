"""The pack as one HTML file, which needs no script and no network."""

import re
from collections.abc import Iterable, Iterator

from jinja2 import Environment, PackageLoader, StrictUndefined

from shapaudit.report.blocks import Figure, Figures, Section, table
from shapaudit.report.pack import Pack
from shapaudit.runtime.threads import tracked

_OPTION = re.compile(r"`([a-z_]+)`")  # As messages name one.


def render(pack: Pack) -> bytes:
    """Return the page."""
    made = {"Item": list(pack.provenance), "Value": list(pack.provenance.values())}
    provenance = Section("provenance", "Provenance", [table(made, words=["Value"])])
    sections = [*pack.sections(), provenance]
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
        title=pack.title,
        story=pack.story,
        summary=pack.summary,
        verdicts=pack.opening,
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
