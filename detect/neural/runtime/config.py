"""A checkpoint's architecture and pixel normalisation, read from the JSON files that transformers saves."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from sightdb.errors import SightdbError

DETECTORS = ("owlvit", "owlv2")
IMAGE_TEXT_MODELS = ("siglip",)


class TowerConfig(NamedTuple):
    """The vision or the text transformer. The fields have the names that config.json gives them."""

    hidden_size: int = 768
    num_attention_heads: int = 12
    num_hidden_layers: int = 12
    hidden_act: str = "quick_gelu"
    layer_norm_eps: float = 1e-5
    image_size: int = 768
    patch_size: int = 32
    max_position_embeddings: int = 16

    @property
    def grid_side(self) -> int:
        """How many rows and columns of patches the vision tower was trained on."""
        return self.image_size // self.patch_size


# config.json may leave out whatever equals these defaults of transformers.
_OWL_TEXT = TowerConfig(hidden_size=512, num_attention_heads=8)
_SIGLIP = TowerConfig(768, 12, 12, "gelu_pytorch_tanh", 1e-6, 224, 16, 64)
_DEFAULTS = {
    "owlvit": (TowerConfig(), _OWL_TEXT),
    "owlv2": (TowerConfig(patch_size=16), _OWL_TEXT),
    "siglip": (_SIGLIP, _SIGLIP),
}


class ModelConfig(NamedTuple):
    model_type: str
    vision: TowerConfig
    text: TowerConfig
    image_mean: list[float]
    image_std: list[float]

    @property
    def dimensions(self) -> int:
        """The length of an embedding."""
        return (self.text if self.model_type in DETECTORS else self.vision).hidden_size


def read_config(folder: Path) -> ModelConfig:
    config = _read_json(folder / "config.json")
    if (model_type := config.get("model_type")) not in _DEFAULTS:
        raise SightdbError(f"{folder} is not an OWL-ViT, OWLv2 or SigLIP checkpoint")
    vision, text = (
        defaults._replace(**{key: value for key, value in given.items() if key in TowerConfig._fields})
        for defaults, given in zip(
            _DEFAULTS[model_type],
            (config.get("vision_config", {}), config.get("text_config", {})),
            strict=True,
        )
    )
    # transformers 5 saves the image processor inside the processor's file, and earlier versions apart.
    processor = folder / "processor_config.json"
    pixels = _read_json(processor).get("image_processor") if processor.exists() else None
    pixels = pixels or _read_json(folder / "preprocessor_config.json")
    if not {"image_mean", "image_std"} <= pixels.keys():
        raise SightdbError(f"the image processor in {folder} lacks image_mean or image_std")
    return ModelConfig(model_type, vision, text, pixels["image_mean"], pixels["image_std"])


def require_tokenizer(folder: Path) -> None:
    layouts = (["tokenizer.json"], ["vocab.json", "merges.txt"])
    if not any(all((folder / name).exists() for name in names) for names in layouts):
        raise SightdbError(
            f"{folder} has no tokenizer: neither tokenizer.json, nor vocab.json and merges.txt; "
            "save the model's processor there too"
        )


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return {**json.loads(path.read_bytes())}
    except OSError, TypeError, ValueError:
        raise SightdbError(f"{path.parent} is not a checkpoint: it has no readable {path.name}") from None
