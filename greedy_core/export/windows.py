"""Cutting recordings into windows in a graph. `features.timeline` and `features.windows` are what it must equal."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..features import timeline
from ..features.sequence import Sequence
from ..features.windows import OVERLAP
from ..readers.reading import Reading
from .graph import STRING, Graph, Operand
from .numbers import gaps_among
from .strings import clock_seconds, date_seconds
from .tables import input_name
from .tracing import Traced, unless


@dataclass(frozen=True)
class Windows:
    features: Tensor  # [windows, steps × channels]
    window_of: Tensor  # [readings]: the window that answers for each
    neighbours: Tensor  # [windows, 2 × smooth + 1]: those whose predictions are averaged


class _Distinct(NamedTuple):
    """The distinct values of a list, in ascending order."""

    firsts: Tensor  # where each first occurs
    ranks: Tensor  # which of them each member of the list is
    counts: Tensor


def cut(graph: Graph, readings: Tensor, sequence: Sequence, reading: Reading) -> Windows:
    """Declare the inputs that place each of the [rows, channels] `readings`, and put their windows together."""
    count = Traced.of(graph, graph.add("Size", readings[:, 0]), torch.tensor(1))
    places = Traced.of(graph, graph.add("Range", 0, count, 1), torch.tensor([0]))
    recordings = _recordings(graph, sequence, places)
    times: Tensor = places
    if sequence.time:
        times = _unless_they_wrap(_times(graph, sequence, reading), recordings, places, sequence)
    in_order = _distinct(graph, recordings * count + _distinct(graph, times).ranks)
    repeated = f'Column "{sequence.time}": a time is repeated within one recording. Remove one of the rows.'
    order = unless(in_order.counts > 1, in_order.firsts, repeated)

    # From here on, readings are listed by recording and time.
    before = order[(places - 1).clamp(min=0)]
    begins = (places == 0) | (recordings[order] != recordings[before])
    if sequence.time and sequence.step:
        steps = torch.where(begins, torch.inf, times[order] - times[before])
        is_gap = steps > timeline.GAP * sequence.step
        at_other_rate = _at_other_rate(_distinct(graph, recordings[order]), steps, is_gap, sequence)
        pace = sequence.known_paces[0]
        cause = f'Column "{sequence.time}": the model is for readings {pace:.4g} apart. {timeline.RESAMPLE}'
        begins = unless(at_other_rate, (begins if sequence.whole else begins | is_gap).long(), cause)
    stretches = _distinct(graph, begins.cumsum(dim=0))
    first = stretches.firsts[stretches.ranks]
    size = stretches.counts[stretches.ranks]
    offsets = torch.arange(sequence.window)
    if sequence.frames:
        windows = _distinct(graph, places)
        start = first[:, None]
        lengths = size[:, None]
        offsets = (places - first)[:, None] + (offsets - sequence.window // 2)
        offsets = offsets + 2 * sequence.window * lengths  # a graph's remainder of a negative number is negative
    else:
        if sequence.whole:
            fewest, most = timeline.whole_sizes(sequence.window)
            starts = unless((size < fewest) | (size > most), first, f"A recording needs {fewest} to {most} readings.")
        else:
            starts = first + _start_of_window(places - first, size, sequence.window)
        windows = _distinct(graph, starts)
        start = starts[windows.firsts, None]
        lengths = size[windows.firsts, None].clamp(max=sequence.window)
    there_and_back = offsets % (2 * lengths)
    rows = order[start + there_and_back.clamp(max=2 * lengths - 1 - there_and_back)]

    around = windows.ranks[windows.firsts, None] + torch.arange(-sequence.smooth, sequence.smooth + 1)
    earliest = windows.ranks[first][windows.firsts, None]
    latest = windows.ranks[first + size - 1][windows.firsts, None]
    neighbours = around.clamp(min=earliest).clamp(max=latest)
    return Windows(readings[rows].flatten(1), windows.ranks[in_order.ranks], neighbours)


def _recordings(graph: Graph, sequence: Sequence, places: Tensor) -> Tensor:
    """A number for each reading's recording."""
    names = [graph.input(input_name(column), STRING) for column in (sequence.group, sequence.by) if column]
    if len(names) == 2:
        names = [graph.add("StringConcat", graph.add("StringConcat", names[0], np.array("\n")), names[1])]
    return _distinct(graph, names[0]).ranks if names else 0 * places


def _times(graph: Graph, sequence: Sequence, reading: Reading) -> Tensor:
    assert sequence.time is not None
    name = input_name(sequence.time)
    if sequence.time_type == "date":
        order = sequence.date_order or reading.date_order
        times = date_seconds(graph, graph.input(name, STRING), sequence.time, order, reading)
    elif sequence.time_type == "time":
        times = clock_seconds(graph, graph.input(name, STRING), sequence.time, reading)
    else:
        times = Traced.input(graph, name, torch.float64)
    return unless(gaps_among(times, ()), times, f'Column "{sequence.time}": a time is missing. Fill it in.')


def _unless_they_wrap(times: Tensor, recordings: Tensor, places: Tensor, sequence: Sequence) -> Tensor:
    before = (places - 1).clamp(min=0)
    jumps = torch.where(recordings == recordings[before], times[before] - times, 0.0)[:, None]
    periods = torch.tensor(timeline.PERIODS, dtype=torch.float64)
    wraps = ((jumps > timeline.WHOLE_TURN * periods) & (jumps < periods)).any(dim=1)
    is_ordered = (jumps > 0).double().sum() <= timeline.MOSTLY_ORDERED * (jumps != 0).double().sum()
    return unless(wraps & is_ordered, times, f'Column "{sequence.time}": {timeline.WRAPS}. Write times that run on.')


def _at_other_rate(recordings: _Distinct, steps: Tensor, is_gap: Tensor, sequence: Sequence) -> Tensor:
    """A mask of the readings whose recording has another rate than training's. Its first step counts as a gap."""

    def by_recording(values: Tensor) -> Tensor:
        running = values.cumsum(dim=0)
        return running[recordings.firsts + recordings.counts - 1] - running[recordings.firsts]

    kept = torch.where(is_gap, 0.0, steps)
    counts = by_recording((~is_gap).double())
    pace = by_recording(kept) / counts.clamp(min=1)
    variance = by_recording(kept * kept) / counts.clamp(min=1) - pace * pace
    noise = timeline.NOISE * (variance.clamp(min=0) / counts.clamp(min=1)).sqrt()
    shortest, longest = sequence.known_paces
    is_other = (pace + noise < shortest / timeline.OTHER_RATE) | (pace - noise > longest * timeline.OTHER_RATE)
    all_steps = (recordings.counts - 1).double()
    is_all_gaps = (all_steps >= timeline.FEWEST_STEPS) & (counts < all_steps / 4)
    return ((is_other & (counts >= timeline.FEWEST_STEPS)) | is_all_gaps)[recordings.ranks]


def _start_of_window(offset: Tensor, size: Tensor, window: int) -> Tensor:
    """Where the window that answers for each reading starts, within a stretch of that `size`."""
    hop = max(1, window // OVERLAP)
    room = (size - window).clamp(min=0)  # which is where the last window starts
    last_but_one = (room - 1).clamp(min=0) // hop * hop
    regular = (offset - (window - hop) // 2).clamp(min=0) // hop * hop
    return torch.where(offset >= (last_but_one + room + window) // 2, room, regular.clamp(max=last_but_one))


def _distinct(graph: Graph, values: Operand) -> _Distinct:
    _, firsts, ranks, counts = graph.add_many("Unique", values, results=4)
    return _Distinct(
        firsts=Traced.of(graph, firsts, torch.tensor([0])),
        ranks=Traced.of(graph, ranks, torch.tensor([0])),
        counts=Traced.of(graph, counts, torch.tensor([1])),
    )
