"""The one way to tell the user what was skipped, guessed or clipped."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import TypeVar

from ..spread import Workers, spread

T = TypeVar("T")
R = TypeVar("R")

_MOST_EXAMPLES = 3
_EXAMPLE_CHARACTERS = 80


class Notes(list[str]):
    """Sentences for the user. Append one that is said once, and `tally` what is met a chunk at a time."""

    def __init__(self, sentences: Iterable[str] = ()) -> None:
        super().__init__(sentences)
        self._tallies: dict[str, _Tally] = {}

    def once(self, sentence: str) -> None:
        """Add a sentence that each chunk of rows may give rise to, unless it is there."""
        if sentence not in self:
            self.append(sentence)

    def tally(self, what: str, count: int = 1, examples: Iterable[object] = (), fix: str = "") -> None:
        """Add to the count of `what` happened, which has one sentence however often it is tallied.

        `tally("Empty rows were skipped", 2, ["a.csv, row 4", "a.csv, row 9"])` gives
        "Empty rows were skipped: 2 (a.csv, row 4; a.csv, row 9)." A count of zero says nothing.
        """
        if not count:
            return
        if what not in self._tallies:
            self._tallies[what] = _Tally(what, fix, position=len(self))
            self.append("")
        tally = self._tallies[what]
        tally.add(int(count), examples)
        self[tally.position] = tally.sentence()

    def absorb(self, other: "Notes") -> None:
        """Add the notes on some later rows, as if they had been made here."""
        tallies = {tally.position: tally for tally in other._tallies.values()}
        for position, sentence in enumerate(other):
            if tally := tallies.get(position):
                self.tally(tally.what, tally.count, tally.examples, tally.fix)
            else:
                self.once(sentence)


def spread_noting(
    name: str,
    function: Callable[..., R],
    items: Iterable[T],
    notes: Notes,
    cells: Callable[[T], int],
    workers: Workers | None = None,
) -> Iterator[R]:
    """`spread`, for a function that takes `notes` too."""
    for result, own in spread(name, partial(_with_own_notes, function), items, cells, workers):
        notes.absorb(own)
        yield result


def _with_own_notes(function: Callable[..., R], item: object) -> tuple[R, Notes]:
    notes = Notes()
    return function(item, notes=notes), notes


@dataclass
class _Tally:
    what: str
    fix: str
    position: int  # of its sentence among the notes
    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, count: int, examples: Iterable[object]) -> None:
        self.count += count
        new = [str(example)[:_EXAMPLE_CHARACTERS] for example in islice(examples, _MOST_EXAMPLES)]
        self.examples = list(dict.fromkeys([*self.examples, *new]))[:_MOST_EXAMPLES]

    def sentence(self) -> str:
        sentence = f"{self.what}: {self.count:,}"
        if self.examples:
            such_as = "such as " if self.count > len(self.examples) else ""
            sentence += f" ({such_as}{'; '.join(self.examples)})"
        return f"{sentence}. {self.fix}".strip()
