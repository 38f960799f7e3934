"""One self-contained HTML page."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files

import jinja2

from ..drawing.parts import Section


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[Section]
    figures: dict[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    verdict: str = ""
    summary: Sequence[str] = ()

    def html(self) -> str:
        template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
        return environment.from_string(template).render(page=self)
