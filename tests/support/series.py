"""Made-up series whose classes differ in pitch, and spectra whose target is linear in them."""

import numpy as np
import pandas as pd


def waves(rows=120, steps=64, channels=1, seed=0):
    """[rows, steps, channels] noisy sines at any phase, and their classes."""
    random = np.random.default_rng(seed)
    classes = np.arange(rows) % 3
    phases = random.uniform(0, 7, (rows, 1, channels))
    pitches = np.array([0.3, 0.5, 0.8])[classes, None, None]
    series = np.sin(pitches * np.arange(steps)[:, None] + phases) + random.normal(0, 0.3, (rows, steps, channels))
    return series.astype(np.float32), classes


def spectra(rows=150, seed=0):
    """A table of 40 wavelengths, in which the fat is a faint peak among strong ones."""
    random = np.random.default_rng(seed)
    places = np.linspace(0, 1, 40)
    peaks = np.exp(-(((places - np.array([0.5, 0.3, 0.6, 0.8, 0.45])[:, None]) / 0.15) ** 2))
    amounts = random.gamma(8, 1 / 8, (rows, 5))
    values = (amounts * [0.1, 1, 1, 1, 1]) @ peaks + random.normal(0, 0.0005, (rows, 40))
    table = pd.DataFrame(values.round(5), columns=[f"{1100 + 2.5 * step:g}" for step in range(40)])
    table.insert(0, "id", [f"S-{seed}-{row:03}" for row in range(rows)])
    return table.assign(fat=(20 * amounts[:, 0]).round(2))
