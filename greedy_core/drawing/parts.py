"""The parts that a page is made of."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Picture:
    png: bytes
    caption: str
    legend: Sequence[tuple[str, str]] = ()  # name and colour; the browser draws these, so any script shows
    pixels: bool = False  # a grid of the data's own images, to be enlarged without blurring

    @property
    def source(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


@dataclass(frozen=True)
class Table:
    """A table of text, in which each row's first cell is its heading."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    shades: Sequence[Sequence[float]] = ()  # from 0 to 1, for each cell after the heading
    prose: bool = False


Part = Picture | Table


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    parts: Sequence[Part] = ()
    code: str = ""
    dense: bool = False  # three small pictures to a row

    @property
    def pictures(self) -> list[Picture]:
        return [part for part in self.parts if isinstance(part, Picture)]

    @property
    def tables(self) -> list[Table]:
        return [part for part in self.parts if isinstance(part, Table)]


def number(value: float) -> str:
    """Write a number with four significant digits, and with no exponent if it is an ordinary large one."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def shorten(text: object, length: int = 40) -> str:
    text = str(text)
    return text if len(text) <= length else text[: length - 1] + "…"


def cell(value: object) -> str:
    if pd.isna(value):
        return "missing"
    return number(float(value)) if isinstance(value, float | np.floating) else shorten(value, 24)
