"""Rows that have any number of tags."""

import numpy as np
import pandas as pd

FLAGS = ["large", "late", "urgent"]


def tickets(rows, seed=0):
    """The tags are there twice: as flag columns, and in one cell."""
    table = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 3)), columns=["amount", "days", "noise"])
    flags = [table["amount"] > 0.3, table["days"] > 0.5, table["amount"] + table["days"] > 1]
    table = table.assign(**{name: flag.astype(int) for name, flag in zip(FLAGS, flags, strict=True)})
    return table.assign(tags=["|".join(np.array(FLAGS)[row > 0]) or "none" for row in table[FLAGS].to_numpy()])
