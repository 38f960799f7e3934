"""DINOv3's preprocessing. transformers has it only for torchvision, which Greedy doesn't install."""

from typing import Any, Literal

import numpy as np
import torch
from PIL import Image
from pydantic import BaseModel
from torch import Tensor
from torch.nn.functional import interpolate

PROCESSORS = ("DINOv3ViTImageProcessor", "DINOv3ViTImageProcessorFast")


class _Size(BaseModel):
    height: int
    width: int


class DINOv3Processor(BaseModel):
    """A `preprocessor_config.json`. The steps that published models don't change can't be changed here."""

    size: _Size = _Size(height=224, width=224)
    rescale_factor: float = 1 / 255
    image_mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    image_std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    resample: Literal[2] = 2  # Pillow's number for bilinear
    do_rescale: Literal[True] = True
    do_resize: Literal[True] = True
    do_center_crop: Literal[False] | None = None
    do_normalize: Literal[True] = True

    def __call__(self, photos: list[Image.Image], **_: Any) -> dict[str, Tensor]:
        return {"pixel_values": torch.cat([self._pixel_values(photo) for photo in photos])}

    def _pixel_values(self, photo: Image.Image) -> Tensor:
        """Unlike other processors it resizes fractions, not bytes, and so rounds nothing."""
        fractions = torch.tensor(np.asarray(photo)).permute(2, 0, 1)[None] * self.rescale_factor
        resized = interpolate(fractions, (self.size.height, self.size.width), mode="bilinear", antialias=True)
        return (resized - torch.tensor(self.image_mean)[:, None, None]) / torch.tensor(self.image_std)[:, None, None]
