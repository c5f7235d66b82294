"""Embeds a search's words or its example picture with the image-text model. The detector is not loaded."""

from collections.abc import Sequence

from sightdb.detect.arrays import Floats, Pixels
from sightdb.indexer.engines.neural import checkpoints
from sightdb.store.catalog.registry import Checkpoint


def embed_texts(model: Checkpoint, texts: Sequence[str]) -> Floats:
    """Return the texts' unit embeddings."""
    return checkpoints.load_image_text(model).embed_texts(texts)


def embed_example(model: Checkpoint, pixels: Pixels) -> Floats:
    """Return a picture's embedding, at the length where its product with a view is their cosine."""
    loaded = checkpoints.load_image_text(model)
    embedding: Floats = loaded.embed_pictures([pixels])[0] / loaded.logit_scale
    return embedding
