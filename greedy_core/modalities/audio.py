"""Sound, as series whose channels are bands of pitch: whole clips, or each frame with its neighbours."""

import numpy as np
from torch import Tensor

from ..disturbances.named import Disturbances
from ..drawing import charts
from ..drawing.parts import Picture
from ..features.layout import Layout
from ..features.preprocess import Preprocessor
from ..features.series import FEWEST_STEPS
from .recipe import BACKPROP, HEAD, RESTORES_MASKED, Proposal, Recipe, Survey
from .series import Series, steps_and_channels

MANY_FRAMES = 20_000  # labelled; with more, a head on thousands of features is slow, and a network has enough
WIDE_CONTEXT = 17  # frames; it takes many labels to gain from so much context
LONG_AUDIO = 100_000  # frames; sparse codes need well-placed centroids, and so dozens of frames for each


class Clips(Series):
    noun = "clips"
    shows_examples = False

    def fits(self, layout: Layout) -> bool:
        return layout.spectrum

    def usual_disturbances(self, layout: Layout) -> Disturbances:
        return Disturbances(shift=0.1, zoom=0.15, gain=0.4, tilt=0.4, mask=0.15)

    def recipe(self, survey: Survey) -> Recipe:
        """Two layers. The second pools a clip to its beginning, middle and end."""
        frames, bands = steps_and_channels(survey.layout)
        reason = "frames of 10 ms, and bands of pitch; longer clips are cut to their loudest part"
        data = {"shape": Proposal((frames, bands), reason)}
        if frames < FEWEST_STEPS:
            return Recipe(super().recipe(survey).layers, HEAD, data)
        steps = int((frames - 5) / 3 + 0.5)
        layers = [
            {"kind": "kmeans", "units": 128, "patch": 6, "pool": 3},
            {"kind": "kmeans", "units": 1024, "patch": 4, "pool": max(1, round((steps - 3) / 3))},
        ]
        return Recipe(Proposal(layers, "convolutional: short sounds, then runs of them"), HEAD, data)


class Frames(Series):
    step = "frame"
    shows_examples = False
    suits_boosting = True

    def fits(self, layout: Layout) -> bool:
        return layout.centred

    def usual_disturbances(self, layout: Layout) -> Disturbances:
        return Disturbances(noise=0.2)  # a shift or a crop would put another frame in the middle

    def recipe(self, survey: Survey) -> Recipe:
        """Dense layers: pooling would lose which frame is the middle one."""
        has_many = survey.labelled >= MANY_FRAMES
        window = WIDE_CONTEXT if has_many else steps_and_channels(survey.layout)[0]
        reason = "each 10 ms frame gets a prediction, from this many frames around it"
        data = {"sequence": Proposal({"window": window, "smooth": 3}, reason)}
        if has_many:
            return Recipe(Proposal([{"kind": "autoencoder", "units": 512}] * 3, RESTORES_MASKED), BACKPROP, data)
        sparse = {"threshold": 2.2} if survey.rows >= LONG_AUDIO else {}
        layers = Proposal([{"kind": "kmeans", "units": 4096, **sparse}], "the common sounds of that length")
        return Recipe(layers, HEAD, data)

    def plain_features(self, rows: Tensor, layout: Layout) -> Tensor:
        return rows

    def show_recording(self, readings: np.ndarray, preprocessor: Preprocessor) -> Picture:
        decibels = np.asarray(preprocessor.coding.inverse(readings), float)
        axes = charts.new_axes(self.step, "band of pitch", (8, 2.4))
        axes.imshow(decibels.T, cmap="Greys", origin="lower", aspect="auto")
        return Picture(charts.png(axes), "The sound, with a frame every 10 ms. Darker is louder.")
