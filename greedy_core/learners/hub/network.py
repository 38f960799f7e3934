"""A published model at work, with its own preprocessing and pooling. Only this file knows transformers."""

import inspect
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import Any, ClassVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate, layer_norm, normalize

from ...errors import InputError
from ...training.device import CPU
from . import dinov3
from .files import need_the_extra

BATCH = 32
USUAL_SIDE = 224  # pixels, of the photos that encoders are trained on
USUAL_STRIDE = 32  # of a network that has no patches
TILE_SIDE = 448  # attention costs the square of the patches
USUAL_TOKENS = 512  # for a model that states no limit
_SAFELY: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
_POOLINGS = {"pooling_mode_cls_token": "cls", "pooling_mode_max_tokens": "max", "pooling_mode_mean_tokens": "mean"}


def load_network(name: str, files: Mapping[str, bytes | memoryview]) -> "Network":
    """Build the model from these files alone. `name` is for messages."""
    need_the_extra()
    from transformers import AutoConfig, AutoModel

    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch, _quietly():
        folder = Path(scratch)
        for path, content in files.items():
            if not (folder / path).resolve().is_relative_to(folder.resolve()):
                raise InputError(f"{name}: the stored layer is damaged, since it names the file {path}.")
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_bytes(content)
        try:
            _refuse_kernels(name, _json(folder / "config.json", {}))
            config = AutoConfig.from_pretrained(folder, **_SAFELY)
            if config.model_type == "vit_mae":
                config.mask_ratio = 0.0  # as published it hides most patches at random, which serves only its training
            model, report = AutoModel.from_pretrained(
                folder, config=config, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **_SAFELY
            )
            return _network_class(name, model)(name, model.eval(), folder, _has_pooler(name, report["missing_keys"]))
        except InputError:
            raise
        except Exception as error:  # the library and its parsers raise many types for a file that they can't take
            cause = str(error).replace(scratch, name).strip().partition("\n")[0][:200]
            if "custom code" in str(error):
                cause = "It needs code from its repository, which is never run."
            raise InputError(f"{name} can't be loaded: {cause} Choose another model.") from None


def _refuse_kernels(name: str, config: dict[str, Any]) -> None:
    """The library would fetch and run the kernels that such settings name, even with no trust in remote code."""
    for key, value in config.items():
        if (key == "quantization_config" and value) or ("implementation" in key and "/" in str(value)):
            raise InputError(f"{name} sets {key}, which needs code that is never fetched. Choose a plain model.")
        if isinstance(value, dict):
            _refuse_kernels(name, value)


def _network_class(name: str, model: Any) -> type["Network"]:
    several_parts = model.config.is_encoder_decoder or hasattr(model.config, "vision_config")
    readers = {"input_ids": TextNetwork, "pixel_values": PhotoNetwork}
    if several_parts or model.main_input_name not in readers:
        raise InputError(
            f"{name} is a `{model.config.model_type}` model, which is not an encoder of only text or only photos. "
            "Choose one that is, such as sentence-transformers/all-MiniLM-L6-v2 or facebook/dinov2-small."
        )
    return readers[model.main_input_name]


def _has_pooler(name: str, missing: Sequence[str]) -> bool:
    """The library fills in missing weights at random. Only the pooler, which classifiers lack, can be spared."""
    needed = sorted(key for key in missing if not key.startswith("pooler."))
    if needed:
        raise InputError(f"{name} lacks some of its weights, such as {needed[0]}. Choose another model.")
    return not missing


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide the library's progress bars, and its reports on what is checked here anyway."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    had_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


class Network(ABC):
    reads: ClassVar[str]  # what it takes, for messages
    example: Any  # something that any such model can encode

    def __init__(self, name: str, model: Any, folder: Path, has_pooler: bool) -> None:
        self.name = name
        self.model = model
        self.has_pooler = has_pooler
        self.turn = Lock()  # a tokenizer keeps its settings between calls, and the model its device

    def units(self) -> int:
        """The length of a code. A model that can't give one, or gives another each time, is refused."""
        try:
            first, second = (self.encode([self.example], CPU) for _ in range(2))
        except Exception as error:  # a model's own code may raise anything
            cause = str(error).strip().partition("\n")[0][:200]
            raise InputError(f"{self.name} can't encode {self.reads}: {cause}. Choose another model.") from None
        if not torch.allclose(first, second, atol=1e-4):
            raise InputError(f"{self.name} gives other codes each time that it is run. Choose another model.")
        return first.shape[1]

    def encode(self, items: Sequence[Any], device: torch.device) -> Tensor:
        """A code for each item, on the CPU. It is the one that the item gets alone."""
        return torch.stack(self._each(lambda batch: self._encode_batch(batch, device).cpu(), items, device))

    @torch.no_grad()
    def _each(self, of_batch: Callable[[list[Any]], Iterable[Any]], items: Sequence[Any], device: torch.device) -> list:
        with self.turn:
            batches = _batches_of_one_size(self._sizes(items))
            self.model.to(device)
            found = [result for batch in batches for result in of_batch([items[index] for index in batch])]
        return [found[place] for place in np.argsort(list(chain(*batches)))]

    @abstractmethod
    def _sizes(self, items: Sequence[Any]) -> list[Hashable]: ...

    @abstractmethod
    def _encode_batch(self, items: list[Any], device: torch.device) -> Tensor: ...


class TextNetwork(Network):
    """It pools as the model's sentence-transformers files say. With none, it takes the mean of the tokens."""

    reads = "text"
    example = "a"

    def __init__(self, name: str, model: Any, folder: Path, has_pooler: bool) -> None:
        from transformers import AutoTokenizer

        super().__init__(name, model, folder, has_pooler)
        if not any((folder / file).exists() for file in ("tokenizer.json", "vocab.txt", "vocab.json")):
            raise InputError(f"{name} has no tokenizer.json. Add its tokenizer's files, or choose another model.")
        self.tokenizer = AutoTokenizer.from_pretrained(folder, **_SAFELY)
        if self.tokenizer.pad_token is None:
            raise InputError(f"{name} can't pad its texts, so it is no encoder. Choose a sentence encoder.")
        options = _json(folder / "sentence_bert_config.json", {})
        stated = options.get("max_seq_length")
        positions = _positions(model) or stated or USUAL_TOKENS
        self.most_tokens: int = min(stated or self.tokenizer.model_max_length, positions)
        self.lowers: bool = options.get("do_lower_case", False)
        steps = {module["type"].rpartition(".")[2] for module in _json(folder / "modules.json", [])}
        self.normalises = "Normalize" in steps
        self.pooling = _pooling(_json(folder / "1_Pooling/config.json", {}))
        unknown = (steps - {"Transformer", "Pooling", "Normalize"}) | ({self.pooling} - set(_POOLINGS.values()))
        if unknown:
            raise InputError(f"{name} ends in `{min(unknown)}`, a step that is not supported. Choose another model.")

    def too_long(self, texts: Sequence[str]) -> int:
        """How many of the texts the model reads only the start of."""
        # No text has more tokens than bytes, apart from the few that mark its ends.
        doubtful = [text for text in texts if len(text.encode()) + 4 > self.most_tokens]
        if not doubtful:
            return 0
        with self.turn:
            tokens = self._tokenize(doubtful, self.most_tokens + 1)["input_ids"]
        return sum(len(row) > self.most_tokens for row in tokens)

    def _tokenize(self, texts: Sequence[str], most: int, **options: str) -> Any:
        lowered = [text.lower() if self.lowers else text for text in texts]
        return self.tokenizer(lowered, truncation=True, max_length=most, **options)

    def _sizes(self, items: Sequence[str]) -> list[Hashable]:
        return [len(tokens) for tokens in self._tokenize(items, self.most_tokens)["input_ids"]]

    def codes_and_words(
        self, texts: Sequence[str], device: torch.device, of_words: Callable[[Tensor], Tensor]
    ) -> list[tuple[Tensor, Tensor]]:
        """Each text's code, and what the function makes of its tokens, less the two that mark its ends."""

        def of_batch(batch: list[str]) -> Iterable[tuple[Tensor, Tensor]]:
            tokens = self._tokens(batch, device).cpu()
            return zip(self._pooled(tokens), map(of_words, tokens[:, 1:-1]), strict=True)

        return self._each(of_batch, texts, device)

    def _encode_batch(self, items: list[str], device: torch.device) -> Tensor:
        return self._pooled(self._tokens(items, device))

    def _tokens(self, texts: list[str], device: torch.device) -> Tensor:
        """As [texts, tokens, units]."""
        inputs = self._tokenize(texts, self.most_tokens, return_tensors="pt").to(device)
        if not inputs["input_ids"].numel():  # empty texts, for a tokenizer that marks no ends
            return torch.zeros(len(texts), 1, self.model.config.hidden_size)
        return self.model(**inputs).last_hidden_state

    def _pooled(self, tokens: Tensor) -> Tensor:
        if self.pooling == "cls":
            codes = tokens[:, 0]
        elif self.pooling == "max":
            codes = tokens.amax(dim=1)
        else:
            codes = tokens.mean(dim=1)
        return normalize(codes) if self.normalises else codes


class PhotoNetwork(Network):
    """It gives the model's pooled output or, where it has none, its first token or the mean over its last map."""

    reads = "photos"
    example = np.zeros((32, 32, 3), np.uint8)

    def __init__(self, name: str, model: Any, folder: Path, has_pooler: bool) -> None:
        super().__init__(name, model, folder, has_pooler)
        self.processor = _photo_processor(folder)

    def _sizes(self, items: Sequence[np.ndarray]) -> list[Hashable]:
        return [pixels.shape for pixels in items]

    def _encode_batch(self, items: list[np.ndarray], device: torch.device) -> Tensor:
        photos = [Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels) for pixels in items]
        inputs = self.processor([photo.convert("RGB") for photo in photos], return_tensors="pt")
        output = self.model(**{name: values.to(device) for name, values in inputs.items()})
        if self.has_pooler and getattr(output, "pooler_output", None) is not None:
            return output.pooler_output.flatten(1)
        last = output.last_hidden_state
        return last[:, 0] if last.ndim == 3 else last.mean(dim=(2, 3))

    @torch.no_grad()
    def patch_codes(self, photo: Tensor, device: torch.device) -> list[Tensor]:
        """At three depths, the codes of a [height, width, channels] photo's patches, as [down, across, units].

        The photo keeps its size, unless it is smaller than the model's own. A large one is read in tiles.
        """
        patch = getattr(self.model.config, "patch_size", USUAL_STRIDE)
        zoom = max(1, USUAL_SIDE / max(photo.shape[:2]))
        counts = [math.ceil(zoom * side / TILE_SIDE) for side in photo.shape[:2]]
        tile = [
            patch * max(1, round(zoom * side / count / patch)) for side, count in zip(photo.shape, counts, strict=False)
        ]
        size = [side * count for side, count in zip(tile, counts, strict=True)]
        pixels = interpolate(photo.cpu().permute(2, 0, 1)[None], size, mode="bicubic", antialias=True)
        mean, spread = (
            torch.tensor(getattr(self.processor, name))[:, None, None] for name in ("image_mean", "image_std")
        )
        pixels = ((pixels - mean) / spread).to(device)
        with self.turn:
            self.model.to(device)
            bands = pixels.split(tile[0], dim=2)
            tiles = [[self._tile_codes(part, patch) for part in band.split(tile[1], dim=3)] for band in bands]
        depths = range(len(tiles[0][0]))
        return [
            torch.cat([torch.cat([codes[depth] for codes in band], dim=1) for band in tiles]).cpu() for depth in depths
        ]

    def _tile_codes(self, pixels: Tensor, patch: int) -> list[Tensor]:
        takes_any_size = "interpolate_pos_encoding" not in inspect.signature(self.model.forward).parameters
        options = {} if takes_any_size else {"interpolate_pos_encoding": True}
        states = self.model(pixel_values=pixels, output_hidden_states=True, **options).hidden_states
        if states[0].ndim == 4:  # the last stage of a convolutional network knows classes rather than textures
            grids = [state[0].permute(1, 2, 0) for state in states[-3:-1]]
        else:
            down, across = (side // patch for side in pixels.shape[2:])
            chosen = [states[math.ceil((len(states) - 1) * third / 3)] for third in (1, 2, 3)]
            if any(state.shape[1] < down * across for state in chosen):
                raise InputError(f"{self.name} gives no code for each patch. Choose one that does, such as DINOv2.")
            grids = [state[0, -down * across :].unflatten(0, (down, across)) for state in chosen]
        return [layer_norm(grid, grid.shape[2:]) for grid in grids]


def _batches_of_one_size(sizes: Sequence[Hashable]) -> list[list[int]]:
    """Indices in batches that need no padding, which changes the codes of many models whatever its mask says."""
    alike: dict[Hashable, list[int]] = {}
    for index, size in enumerate(sizes):
        alike.setdefault(size, []).append(index)
    return [group[first : first + BATCH] for group in alike.values() for first in range(0, len(group), BATCH)]


def _positions(model: Any) -> int | None:
    """How many tokens the model has positions for, if it says."""
    positions = getattr(model.config, "max_position_embeddings", 0)
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    if padding is not None:  # RoBERTa and its kin count on from the padding's position
        positions -= padding + 1
    return positions if positions > 0 else None


def _photo_processor(folder: Path) -> Any:
    from transformers import AutoImageProcessor

    options = _json(folder / "preprocessor_config.json", {})
    if options.get("image_processor_type") in dinov3.PROCESSORS:
        return dinov3.DINOv3Processor.model_validate(options)
    # Pillow resizes a little differently from torchvision, and codes must not depend on what else is installed.
    return AutoImageProcessor.from_pretrained(folder, backend="pil", **_SAFELY)


def _json(path: Path, default: Any) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else default


def _pooling(options: dict[str, Any]) -> str:
    """Newer files name the mode, and older ones have a flag for each."""
    if "pooling_mode" in options:
        return str(options["pooling_mode"])
    chosen = [_POOLINGS.get(flag, flag) for flag, on in options.items() if flag.startswith("pooling_mode_") and on]
    return " + ".join(chosen) or "mean"
