"""A toy modality: pen strokes, in arrays that are declared as [steps, 2]. It needs a line in `MODALITIES`."""

import torch

from greedy_core.disturbances.named import Disturbances
from greedy_core.drawing import charts
from greedy_core.drawing.parts import Picture
from greedy_core.modalities.base import Modality
from greedy_core.modalities.recipe import HEAD, Proposal, Recipe, harmless


class Strokes(Modality):
    def fits(self, layout):
        return layout.is_sequence and layout.shape[1] == 2

    def usual_disturbances(self, layout):
        return Disturbances(noise=0.05)  # a shaky hand

    def recipe(self, survey):
        layers = Proposal([{"kind": "autoencoder", "units": 64}], "learns the common turns of a pen")
        disturbances = harmless(self.usual_disturbances(survey.layout), survey)
        return Recipe(layers, HEAD, {"disturbances": disturbances})

    def plain_features(self, rows, layout):
        """The pen's moves from each point to the next."""
        return rows.unflatten(1, layout.shape).diff(dim=1).flatten(1)

    def show_rows(self, groups, headings, caption, preprocessor):
        axes = charts.new_axes("x", "y", size=(4, 4))
        for points in preprocessor.inverse(torch.cat(groups).numpy()):
            axes.plot(*points.T)
        return Picture(charts.png(axes), f"{caption} Each line is a stroke of the pen.")
