"""Labels that are typed by hand may be misspelt, and a misspelling must not become a class."""

import json
import re
from collections import Counter
from collections.abc import Collection

import numpy as np

from ...errors import InputError
from ..tables.cells import Cells
from ..tables.spelling import value_key
from .tags import tags_in

SHORTEST = 4  # letters; cat is no misspelling of car
TWO_SLIPS_FROM = 9
PREFIXES = "ax"  # of atypical and xlarge
RARE = 2  # a label of so few rows may be a misspelling of a commoner one in the same file
MOST_WORDS = 2000  # more are values, and not classes


def words_of(cells: Cells) -> Counter[str]:
    """How many rows have each class or tag."""
    words = Counter[str]()
    if len(cells.texts) <= 50 * MOST_WORDS:
        for text, count in zip(cells.texts, np.bincount(cells.codes, minlength=len(cells.texts)), strict=True):
            words.update(dict.fromkeys(map(value_key, tags_in(text)), int(count)))
    return words


def refuse_near_misses(cells: Cells, known: Collection[str]) -> None:
    """`known` holds the classes and tags of the model, the data and earlier files, as `words_of` gives them."""
    words = words_of(cells)
    kept = {value_key(label) for label in cells.reading.keep_labels}
    for word, count in words.items() if len(words) + len(known) <= MOST_WORDS else ():
        if word in known or word in kept:
            continue
        commoner = [other for other in words if words[other] > count] if count <= RARE else []
        if meant := next((other for other in (*known, *commoner) if is_near_miss(word, other)), None):
            rows = cells.where(lambda text, word=word: word in map(value_key, tags_in(text)))  # type: ignore[misc]
            row = int(rows.argmax())
            typed = next(tag for tag in tags_in(cells.texts[cells.codes[row]]) if value_key(tag) == word)
            raise InputError(
                f'{cells.place(row)}: "{typed}" is nearly "{meant}". Correct it or, if it is really another label, '
                f"set `keep_labels: [{json.dumps(typed, ensure_ascii=False)}]` under data."
            )


def is_near_miss(typed: str, meant: str) -> bool:
    """Whether a slip or two of the fingers make one of the other. Other numbers, grades or prefixes are meant."""
    if _letters(typed) == _letters(meant):
        return any(map(str.isalpha, typed))
    if _marks(typed) != _marks(meant) or abs(len(typed) - len(meant)) > 2:
        return False
    slips = _slips(typed, meant)
    is_long = len(meant) >= TWO_SLIPS_FROM
    if len(meant) >= SHORTEST and sorted(typed[:2]) == sorted(meant[:2]):
        return slips <= 1 + is_long
    is_swap = sorted(typed) == sorted(meant)
    is_dropped = SHORTEST < len(typed) < len(meant) and meant[0] not in PREFIXES
    return slips == 1 and (is_long or is_swap or is_dropped)


def _letters(word: str) -> str:
    return re.sub(r"[\s_.-]+(?=[^\W\d])", "", word)


def _marks(word: str) -> list[str]:
    """Its numbers, signs, and words as short as those of `grade a` and `stage ii`."""
    return re.findall(r"\d+|[+<>#]|-$|(?<![^\W_])[^\W\d_]{1,2}(?![^\W_])|(?<![^\W_])[ivx]+$", word)


def _slips(first: str, second: str) -> int:
    """The fewest letters to add, drop, change or swap (the optimal string alignment distance)."""
    rows = [list(range(len(second) + 1))]
    for down, letter in enumerate(first, start=1):
        row = [down]
        for across, other in enumerate(second, start=1):
            least = min(row[-1] + 1, rows[-1][across] + 1, rows[-1][across - 1] + (letter != other))
            if down > 1 and across > 1 and letter == second[across - 2] and first[down - 2] == other:
                least = min(least, rows[-2][across - 2] + 1)
            row.append(least)
        rows.append(row)
    return rows[-1][-1]
