"""The page on which to label rows. It needs no server and no network, and saves a file of labels."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from importlib.resources import files

import jinja2

from .cards import Card
from .question import Question


def labelling_page(model: str, cards: Sequence[Card], question: Question, saved_as: str) -> str:
    rows = json.dumps([model, *(card.cells for card in cards)])
    job = {
        "cards": list(map(asdict, cards)),
        "columns": list(cards[0].cells),
        "question": asdict(question),
        "savedAs": saved_as,
        "memory": f"greedy-{hashlib.sha256(rows.encode()).hexdigest()[:16]}",  # where the browser keeps the answers
    }
    parts = {name: files(__package__).joinpath(f"page.{name}").read_text(encoding="utf-8") for name in ("html", "js")}
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    return environment.from_string(parts["html"]).render(model=model, job=job, script=parts["js"])
