"""Finds the neural engine's pretrained checkpoints, on the hub or in a folder, and loads them."""

import functools
import hashlib
import importlib.util
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sightdb.errors import SightdbError
from sightdb.store.catalog.registry import Checkpoint
from sightdb.store.postgres.database import first_line

if TYPE_CHECKING:
    from sightdb.detect.neural.backbone import Backbone

_FILES = ["*.json", "*.txt", "*.safetensors"]  # Weights in any other form could hold code.
_MODELS = {"owlvit": "OwlViTForObjectDetection", "owlv2": "Owlv2ForObjectDetection"}


def require_extra(need: str = "this needs the neural engine") -> None:
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise SightdbError(f"{need}; to install it, run in a clone of sightdb: pip install '.[neural]'")


def identify(name: str) -> Checkpoint:
    """A folder, or else a model on the hub."""
    require_extra()
    name = os.path.abspath(name) if os.path.isdir(name) else name
    folder = next(_folders(name, None))
    return Checkpoint(
        name, None if os.path.isabs(name) else folder.name, _digest(folder), _dimensions(folder)
    )


def locate(checkpoint: Checkpoint) -> Path:
    """A folder with the very weights that were recorded."""
    require_extra()
    for folder in _folders(checkpoint.name, checkpoint.revision):
        if _digest(folder) == checkpoint.digest:
            return folder
    raise SightdbError(
        f"{checkpoint.name} no longer holds the weights that classes were made with; put them back, "
        "or make those classes again with --replace"
    )


def load(checkpoint: Checkpoint, precision: str | None = None) -> "Backbone":
    return _load(locate(checkpoint), checkpoint.digest, precision)


@functools.lru_cache(2)
def _load(folder: Path, digest: str, precision: str | None) -> "Backbone":
    import transformers

    from sightdb.detect.neural.backbone import Backbone, Intake

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    kind, pixels = _config(folder)["model_type"], _image_processor_config(folder)
    _require_tokenizer(folder)
    try:
        model, report = getattr(transformers, _MODELS[kind]).from_pretrained(
            folder, use_safetensors=True, dtype="float32", output_loading_info=True
        )
        if report["missing_keys"]:
            raise ValueError(f"it lacks weights such as {min(report['missing_keys'])}")
        tokenizer = transformers.CLIPTokenizer.from_pretrained(folder)
        return Backbone(
            model, tokenizer, Intake(pixels["image_mean"], pixels["image_std"], kind == "owlv2"), precision
        )
    except SightdbError:
        raise
    except Exception as error:  # Each layer of the library has errors of its own.
        raise SightdbError(f"cannot load the checkpoint in {folder}: {first_line(error)}") from None


def _folders(name: str, revision: str | None) -> Iterator[Path]:
    """What is on this machine comes first, so that a sweep needs no network."""
    if os.path.isabs(name) or os.path.isdir(name):
        if not os.path.isdir(name):
            raise SightdbError(
                f"the checkpoint {name} is not there; mount it, or name its new place with `class add`"
            )
        yield Path(name)
        return
    from huggingface_hub import snapshot_download

    with suppress(OSError, ValueError):
        cached = Path(
            snapshot_download(name, revision=revision, allow_patterns=_FILES, local_files_only=True)
        )
        if any(cached.glob("*.safetensors")):
            yield cached
    for own in dict.fromkeys([None, revision]):
        try:
            fetched = snapshot_download(name, revision=own, allow_patterns=_FILES)
        except Exception as error:
            cause = first_line(error)[:200]
            raise SightdbError(
                f"the checkpoint {name} is no folder, and cannot be downloaded: {cause}"
            ) from None
        yield Path(fetched)


def _config(folder: Path, name: str = "config") -> Any:
    try:
        return json.loads((folder / f"{name}.json").read_bytes())
    except (OSError, ValueError):
        raise SightdbError(f"{folder} is not a checkpoint: it has no readable {name}.json") from None


def _image_processor_config(folder: Path) -> Any:
    """transformers 5 saves it inside the processor's file, and earlier versions in a file of its own."""
    if (folder / "processor_config.json").exists():
        processor = _config(folder, "processor_config")
        if isinstance(processor, dict) and "image_processor" in processor:
            return processor["image_processor"]
    return _config(folder, "preprocessor_config")


def _require_tokenizer(folder: Path) -> None:
    """Without its files transformers makes an empty tokenizer, which reads every text alike."""
    layouts = (["tokenizer.json"], ["vocab.json", "merges.txt"])
    if not any(all((folder / name).exists() for name in names) for names in layouts):
        raise SightdbError(
            f"{folder} has no tokenizer: neither tokenizer.json, nor vocab.json and merges.txt; "
            "save the model's processor there too"
        )


def _dimensions(folder: Path) -> int:
    config = _config(folder)
    if not isinstance(config, dict) or config.get("model_type") not in _MODELS:
        raise SightdbError(f"{folder} is not an OWL-ViT or OWLv2 checkpoint")
    return int(config.get("projection_dim", 512))


def _digest(folder: Path) -> str:
    if not (paths := sorted(folder.glob("*.safetensors"))):
        raise SightdbError(f"{folder} has no .safetensors file; weights in any other form are not loaded")
    digests = (_file_digest(path, path.stat().st_ctime_ns) for path in paths)
    return hashlib.sha256(b"".join(digests)).hexdigest()


@functools.cache
def _file_digest(path: Path, changed_ns: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
