"""Finds the neural engine's pretrained checkpoints, on the hub or in a folder, and loads them."""

import functools
import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sightdb.detect.neural.runtime.cache import file_digest
from sightdb.detect.neural.runtime.config import DETECTORS, IMAGE_TEXT_MODELS, read_config, require_tokenizer
from sightdb.detect.neural.vocabulary import entries
from sightdb.detect.neural.weights import fitted
from sightdb.errors import SightdbError
from sightdb.indexer.engines.neural import hub
from sightdb.store.catalog.registry import NO_NAMING, Checkpoint

if TYPE_CHECKING:
    from sightdb.detect.neural.backbone import Backbone
    from sightdb.detect.neural.image_text import ImageTextModel
    from sightdb.detect.neural.naming import Namer
    from sightdb.detect.neural.reference import Reference
    from sightdb.detect.neural.runtime.model import Precision

OWL_VIT = Checkpoint(
    "google/owlvit-base-patch32",
    "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    "58da6a9ecc77629c30d5f54a48cd6ad8ac4874f61f61b7a92f8af67f3cdfc81e",
    512,
)
SIGLIP = Checkpoint(
    "google/siglip-base-patch16-224",
    "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "4363e41cf52b6bc8a5ccc86c74647a49ce8c7bd95cac6d04868ea02a1d06949a",
    768,
)
_PINNED = {checkpoint.name: checkpoint for checkpoint in (OWL_VIT, SIGLIP)}


def identify(name: str, model_types: Sequence[str] = DETECTORS) -> Checkpoint:
    """Find a folder, or else a model on the hub, which must be of one of those types."""
    name = os.path.abspath(name) if os.path.isdir(name) else name
    folder = locate(_PINNED[name]) if name in _PINNED else next(_folders(name, None))
    digest, config = _digest(folder), read_config(folder)
    if config.model_type not in model_types:
        raise SightdbError(f"{name} is a {config.model_type} checkpoint, not {' or '.join(model_types)}")
    return Checkpoint(name, None if os.path.isabs(name) else folder.name, digest, config.dimensions)


def identify_naming(name: str) -> Checkpoint:
    """Find an image-text model likewise, or return NO_NAMING for "none"."""
    return NO_NAMING if name.lower() == NO_NAMING.name else identify(name, IMAGE_TEXT_MODELS)


def has_naming(detector: Checkpoint) -> bool:
    """Return whether a detector goes with a naming model."""
    return detector.naming not in (None, NO_NAMING)


def locate(checkpoint: Checkpoint) -> Path:
    """Return a folder with the very weights that were recorded."""
    for folder in _folders(checkpoint.name, checkpoint.revision):
        if _digest(folder) == checkpoint.digest:
            return folder
    raise SightdbError(
        f"{checkpoint.name} no longer holds the weights that classes were made with; put them back, "
        "or make those classes again with --replace"
    )


def load(checkpoint: Checkpoint, precision: Precision = "int8") -> Backbone:
    """Load a detector. A process keeps the last two."""
    return _load_detector(locate(checkpoint), checkpoint.digest, precision)


def load_image_text(checkpoint: Checkpoint = SIGLIP, precision: Precision = "int8") -> ImageTextModel:
    """Load a SigLIP model. A process keeps the last two."""
    return _load_image_text(locate(checkpoint), checkpoint.digest, precision)


@functools.lru_cache(2)
def load_reference(naming: Checkpoint) -> Reference:
    """Load a SigLIP model's reference vocabulary. Any but the default embeds the everyday names first."""
    from sightdb.detect.neural.reference import Reference

    if shipped := Reference.shipped(naming.digest):
        return shipped
    everyday = load_image_text(naming).cached_names([entry.name for entry in entries()])
    return Reference.of(everyday, everyday[:0], everyday[:0])


def load_namer(checkpoint: Checkpoint) -> Namer:
    """Load a detector and its naming model."""
    from sightdb.detect.neural.naming import Namer

    assert checkpoint.naming
    return Namer(
        load(checkpoint), load_image_text(checkpoint.naming), load_reference(checkpoint.naming), fitted()
    )


@functools.lru_cache(2)
def _load_detector(folder: Path, digest: str, precision: Precision) -> Backbone:
    from sightdb.detect.neural.backbone import Backbone
    from sightdb.detect.neural.runtime.model import Model

    # Smaller grids are known to keep the accuracy of this checkpoint only.
    return Backbone(Model(folder, digest), precision, fit_grid=digest == OWL_VIT.digest)


@functools.lru_cache(2)
def _load_image_text(folder: Path, digest: str, precision: Precision) -> ImageTextModel:
    from sightdb.detect.neural.image_text import ImageTextModel
    from sightdb.detect.neural.runtime.model import Model

    return ImageTextModel(Model(folder, digest), precision)


def _folders(name: str, revision: str | None) -> Iterator[Path]:
    """What is on this machine comes first, so that a sweep needs no network."""
    if os.path.isabs(name) or os.path.isdir(name):
        if not os.path.isdir(name):
            raise SightdbError(
                f"the checkpoint {name} is not there; mount it, or name its new place with `class add`"
            )
        yield Path(name)
        return
    yield from filter(_is_complete, hub.local_copies(name, revision))
    yield hub.download(name, revision)


def _is_complete(folder: Path) -> bool:
    """Another program may have fetched only some of a checkpoint's files."""
    try:
        read_config(folder)
        require_tokenizer(folder)
        _digest(folder)
    except OSError, SightdbError:
        return False
    return True


def _digest(folder: Path) -> str:
    if not (paths := sorted(folder.glob("*.safetensors"))):
        raise SightdbError(f"{folder} has no .safetensors file; weights in any other form are not loaded")
    return hashlib.sha256(b"".join(map(file_digest, paths))).hexdigest()
