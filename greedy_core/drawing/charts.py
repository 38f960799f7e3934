"""Charts as PNG bytes. They use no pyplot and no global settings, so threads may draw at once."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .parts import shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLOURS = (
    *("#2f6fde", "#e8762c", "#1a9e68", "#d13d4b", "#8b5cc7", "#8c5a3c", "#e272bd", "#66707f", "#b5b012", "#1cb5c9"),
    *("#a5c2f5", "#f7bf91", "#8fdcb4", "#f3a0a6", "#c9b1e8", "#c9a58e", "#7a1f5c", "#1c2330", "#5c6b12", "#0d5d6b"),
)
GREY = "#c3c8d2"
MOST_NAMES = 40  # along an axis
MOST_CURVES = 9  # more channels than this are shown as shades
TILES_ACROSS = 8

Point = tuple[float, float]
Curve = tuple[Sequence[float], Sequence[float]]


def new_axes(x: str, y: str, size: tuple[float, float]) -> "Axes":
    from matplotlib.figure import Figure  # slow to import, and a run that reuses its report may draw nothing

    axes = Figure(figsize=size, dpi=140, layout="tight").add_subplot()
    axes.set_xlabel(x, fontsize=9, parse_math=False)
    axes.set_ylabel(y, fontsize=9, parse_math=False)
    axes.tick_params(labelsize=8, color=GREY)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    return axes


def png(axes: "Axes") -> bytes:
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # the page's tables show those names
        axes.figure.canvas.print_figure(content, format="png", pil_kwargs={"compress_level": 3})
    return content.getvalue()


def legend(names: Sequence[str]) -> list[tuple[str, str]]:
    """Pair each name with the colour that a chart gives to the curve in its place."""
    return list(zip(map(shorten, names), COLOURS, strict=False))


def lines(
    curves: Mapping[str, Curve], x: str, y: str, *, percent: bool, log: bool = False, small: bool = False
) -> bytes:
    """Draw curves over whole numbers, in the colours of `legend(list(curves))`."""
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    axes = new_axes(x, y, (3.6, 2.4) if small else (5.0, 3.1))
    for (xs, ys), colour in zip(curves.values(), COLOURS, strict=False):
        axes.plot(xs, ys, color=colour, linewidth=1.8, marker="o" if len(xs) <= 20 else "", markersize=3.5)
    if log:
        ticks = sorted({value for xs, _ in curves.values() for value in xs})
        axes.set_xscale("log")
        axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        axes.minorticks_off()
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    if percent:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", color="#eceef2")
    return png(axes)


def code_map(points: np.ndarray, colours: Sequence[str] | np.ndarray, scale: str | None = None) -> bytes:
    """Draw [rows, 2] points. Each has a colour, or a number on a colour bar named `scale`."""
    axes = new_axes("", "", (6.4, 4.6))
    x, y = points.T
    dots = axes.scatter(x, y, c=colours, s=12 if len(x) > 300 else 22, alpha=0.8, linewidths=0, plotnonfinite=True)
    axes.set(xticks=[], yticks=[])
    if scale:
        dots.set_cmap(dots.get_cmap().with_extremes(bad=GREY))  # rows with no label
        bar = axes.figure.colorbar(dots)
        bar.set_label(scale, fontsize=9, parse_math=False)
        bar.ax.tick_params(labelsize=8)
    return png(axes)


def against_truth(truth: np.ndarray, predicted: np.ndarray) -> bytes:
    axes = new_axes("true value", "prediction", (5.6, 4.4))
    axes.scatter(truth, predicted, s=12, alpha=0.5, linewidths=0, color=COLOURS[0])
    axes.axline((truth.mean(), truth.mean()), slope=1, color=COLOURS[7], linewidth=1)
    return png(axes)


def histograms(groups: Sequence[np.ndarray], x: str, line: float) -> bytes:
    """Draw each group's values, with a line at one. Counts are on a log scale, so that a single row shows."""
    axes = new_axes(x, "rows", (8, 2.8))
    edges = np.histogram_bin_edges(np.concatenate(groups), 60).tolist()
    for values, colour in zip(groups, COLOURS, strict=False):
        axes.hist(values, edges, color=colour, alpha=0.75, log=True)
    axes.axvline(line, color=COLOURS[3], linewidth=1.5)
    return png(axes)


def tree(
    nodes: Sequence[tuple[str, Point, int]],
    edges: Sequence[tuple[Point, Point]],
    levels: Mapping[str, float],
    columns: Sequence[str],
    y: str,
    *,
    percent: bool,
) -> bytes:
    """Draw named points, each in one of the `COLOURS`, with lines between some, and a dashed line at each level."""
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    axes = new_axes("", y, (8, 4.6))
    for ends in edges:
        axes.plot(*zip(*ends, strict=True), color=GREY, linewidth=0.8, zorder=1)
    for column in range(len(columns)):
        in_column = sorted((node for node in nodes if node[1][0] == column), key=lambda node: node[1][1])
        shift = 0
        for rank, (name, point, kind) in enumerate(in_column):
            is_close = rank > 0 and point[1] <= 1.03 * in_column[rank - 1][1][1]
            shift = (shift + 1) % 5 if is_close else 0
            axes.scatter(*point, color=COLOURS[kind], s=30 + 25 * (kind > 1), zorder=2 + kind)
            axes.annotate(name, point, (6 + 11 * shift, -3), textcoords="offset points", fontsize=7)
    for rank, (name, level) in enumerate(sorted(levels.items(), key=lambda item: item[1])):
        axes.axhline(level, color=COLOURS[7], linewidth=0.7, linestyle="--", zorder=0)
        axes.text(len(columns) - 0.55 + 0.55 * (rank % 2), level, name, fontsize=7, va="bottom", parse_math=False)
    axes.set_xticks(range(len(columns)), columns)
    axes.set_xlim(-0.3, len(columns) + 0.7)
    if min(point[1] for _, point, _ in nodes) > 0:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 4, 5, 7)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.3g}%" if percent else f"{value:.3g}"))
    return png(axes)


def heatmap(values: np.ndarray, x: str, y: str, names: Sequence[str] = ()) -> bytes:
    """Draw signed weights, with a name for each row. With no names, the values are shares from 0 to 1."""
    from matplotlib.ticker import MaxNLocator

    axes = new_axes(x, y, (8, 1.4 + 0.16 * len(names)) if names else (5.6, 4.8))
    limit = float(np.abs(values).max()) or 1.0
    colours, low = ("RdBu_r", -limit) if names else ("Blues", 0)
    left = top = 0.5  # classes count from 1
    extent = (left, left + values.shape[1], top + len(values), top)
    image = axes.imshow(values, cmap=colours, vmin=low, vmax=limit, aspect="auto", extent=extent, interpolation="none")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if names:
        axes.set_xticks([])  # these are a choice of units, not all in order
        axes.set_yticks(range(1, len(names) + 1), [shorten(name, 32) for name in names], parse_math=False)
    axes.figure.colorbar(image, fraction=0.04, pad=0.02).ax.tick_params(labelsize=8)
    return png(axes)


def over_time(predicted: np.ndarray, truth: np.ndarray, step: str, names: Sequence[str] = ()) -> bytes:
    """Draw a prediction for each step over its label. With `names`, both are places among those."""
    is_named = 0 < len(names) <= MOST_NAMES
    axes = new_axes(step, "", (8, max(2.4, 0.8 + 0.13 * len(names) * is_named)))
    axes.plot(truth, color=GREY, linestyle="", marker="s", markersize=6)
    axes.plot(predicted, color=COLOURS[0], linewidth=1, drawstyle="steps-mid")
    axes.margins(x=0)
    if is_named:
        axes.set_yticks(range(len(names)), names, parse_math=False)
    return png(axes)


def tiles(patterns: np.ndarray) -> bytes:
    """Draw [count, steps, channels] patterns in a grid, each to its own scale: as curves, or else as shades."""
    patterns = patterns / np.abs(patterns).max(axis=(1, 2), keepdims=True).clip(1e-12)
    down = -(-len(patterns) // TILES_ACROSS)
    axes = new_axes("", "", (8, 0.3 + 0.9 * down))
    for place, pattern in enumerate(patterns):
        row, column = divmod(place, TILES_ACROSS)
        if pattern.shape[1] <= MOST_CURVES:
            steps = column + np.linspace(0.08, 0.92, len(pattern))
            for channel, colour in zip(pattern.T, COLOURS, strict=False):
                axes.plot(steps, 0.42 * channel - row, color=colour, linewidth=1)
        else:
            extent = (column + 0.05, column + 0.95, -row - 0.45, -row + 0.45)
            axes.imshow(pattern.T, cmap="RdBu_r", vmin=-1, vmax=1, extent=extent, origin="lower", aspect="auto")
    axes.set(xlim=(0, TILES_ACROSS), ylim=(0.5 - down, 0.5))
    axes.set_axis_off()
    return png(axes)


def stretch(readings: np.ndarray, limits: np.ndarray) -> bytes:
    """Draw [steps, channels] between two limits, from its start to its end: as curves, or else as shades."""
    axes = new_axes("", "", (6.5, 3))
    low, high = limits
    if readings.shape[1] <= MOST_CURVES:
        for channel, colour in zip(readings.T, COLOURS, strict=False):
            axes.plot(channel, color=colour, linewidth=1.2)
        margin = 0.05 * (high - low) + 1e-6
        axes.set_ylim(low - margin, high + margin)
    else:
        axes.imshow(readings.T, cmap="Greys", vmin=low, vmax=high, origin="lower", aspect="auto")
    axes.set_xticks([0, len(readings) - 1], ["start", "end"], fontsize=11)
    axes.set_yticks([])
    return png(axes)


def bundles(groups: Sequence[np.ndarray], names: Sequence[str]) -> bytes:
    """Draw each group of [count, steps] curves in a cell of its own, under its name. All share one scale."""
    across = min(len(groups), 4)
    down = -(-len(groups) // across)
    low, high = np.quantile(np.concatenate(groups), [0.001, 0.999])
    axes = new_axes("", "", (8, 0.3 + 1.4 * down))
    for place, (curves, name) in enumerate(zip(groups, names, strict=True)):
        row, column = divmod(place, across)
        heights = 0.8 * ((curves - low) / (high - low + 1e-12)).clip(0, 1) - row
        for curve, colour in zip(heights, COLOURS, strict=False):
            axes.plot(column + np.linspace(0, 0.92, len(curve)), curve, color=colour, linewidth=0.6, alpha=0.8)
        axes.text(column, 0.84 - row, shorten(name, 32), fontsize=8, parse_math=False)
    axes.set(xlim=(0, across), ylim=(1 - down, 1))
    axes.set_axis_off()
    return png(axes)
