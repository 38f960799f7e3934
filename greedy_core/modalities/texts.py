"""Tables that have a column of free text."""

from collections.abc import Sequence

from torch import Tensor

from ..drawing.parts import Table, shorten
from ..features.layout import Layout
from ..features.preprocess import Preprocessor
from ..features.text import texts_of
from ..randomness import Random
from . import faults
from .recipe import HEAD, LINEAR, Proposal, Recipe, Settings, Survey, variations
from .tables import Tables

SHOWN_TEXTS = 3  # of each group
SHOWN_CHARACTERS = 110


class Texts(Tables):
    hub_encoder = Proposal("sentence-transformers/all-MiniLM-L6-v2", "for English; name another for other languages")
    noun = "texts"

    def fits(self, layout: Layout) -> bool:
        return bool(layout.texts)

    def recipe(self, survey: Survey) -> Recipe:
        layers = Proposal([{"kind": "ngrams", "units": 512}], "the main directions of weighted character n-grams")
        return Recipe(layers, HEAD, suits_hub=True)

    def layers_to_try(self, survey: Survey, below: Sequence[Settings]) -> list[Settings]:
        return variations(self.recipe(survey).layers.value, below, [{"units": 128}])

    def tuners_to_try(self, survey: Survey) -> list[Settings]:
        return [LINEAR, HEAD.value | {"guesses": 0}]

    def recipe_for_alarms(self, survey: Survey) -> Recipe:
        return self.recipe(survey)

    def measures(self, rows: Tensor, layout: Layout) -> None:
        """The first layer passes on the other columns."""

    def planted_faults(self, rows: Tensor, layout: Layout, random: Random) -> dict[str, Tensor]:
        return faults.in_texts(rows, layout, random)

    def show_rows(
        self, groups: Sequence[Tensor], headings: Sequence[str], caption: str, preprocessor: Preprocessor
    ) -> Table:
        lines = [[name, _quoted(rows, preprocessor.layout)] for name, rows in zip(headings, groups, strict=True)]
        return Table(["", "texts"], lines, caption, prose=True)


def _quoted(rows: Tensor, layout: Layout) -> str:
    by_row = (" / ".join(filter(None, texts)) for texts in zip(*texts_of(rows.numpy(), layout), strict=True))
    distinct = list(dict.fromkeys(filter(None, by_row)))
    return (
        "  ".join(f"“{shorten(text, SHOWN_CHARACTERS)}”" for text in distinct[:SHOWN_TEXTS]) or "nothing in particular"
    )
