"""Rows to label as Label Studio's tasks, with the labelling configuration that shows them."""

import json
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from ..readers.labels.label_columns import SUGGESTED
from ..readers.labels.label_studio import CHOICE, NEW_LABEL, NEW_TAGS, ROW
from ..readers.labels.tags import NONE, SEPARATOR
from .cards import Card
from .question import Question

SHOWN = "shown"  # the name of the object that the controls are about


def tasks_of(model: str, cards: Sequence[Card], question: Question) -> list[dict[str, Any]]:
    tasks = []
    for card in cards:
        text = "\n".join(f"{name}: {cell}" for name, cell in card.fields)
        data = {ROW: json.dumps(card.cells), "caption": card.caption, "text": text, "image": card.image}
        data = {name: value for name, value in (data | {"sound": card.sound}).items() if value}
        suggested = card.cells[SUGGESTED]
        predictions = [{"model_version": model, "result": [_result(suggested, question)]}] if suggested else []
        tasks.append({"data": data, "predictions": predictions})
    return tasks


def _result(label: str, question: Question) -> dict[str, Any]:
    place = {"from_name": CHOICE, "to_name": SHOWN}
    if question.kind == "number":
        return place | {"type": "number", "value": {"number": float(label)}}
    return place | {
        "type": "choices",
        "value": {"choices": label.split(SEPARATOR) if question.kind == "tags" else [label]},
    }


def configuration(cards: Sequence[Card], question: Question) -> str:
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Text", name="caption", value="$caption")
    if cards[0].image:
        ElementTree.SubElement(view, "Image", name=SHOWN, value="$image", zoom="true")
    else:
        ElementTree.SubElement(view, "Text", name=SHOWN, value="$text")
    if all(card.sound for card in cards):
        ElementTree.SubElement(view, "Audio", name="sound", value="$sound")

    if question.kind == "number":
        ElementTree.SubElement(view, "Number", name=CHOICE, toName=SHOWN, step="any")
    else:
        names = [*question.choices, *([NONE] if question.kind == "tags" else [])]
        if names:
            how_many = "multiple" if question.kind == "tags" else "single"
            choices = ElementTree.SubElement(
                view, "Choices", name=CHOICE, toName=SHOWN, choice=how_many, showInline="true"
            )
            for name in names:
                ElementTree.SubElement(choices, "Choice", value=name)
        typed = NEW_TAGS if question.kind == "tags" else NEW_LABEL
        ElementTree.SubElement(
            view, "TextArea", name=typed, toName=SHOWN, placeholder="Another label", maxSubmissions="1"
        )
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode") + "\n"
