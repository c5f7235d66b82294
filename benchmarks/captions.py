"""Searches a swept store for COCO's captions, and counts how often the first hit is the caption's photo.

The store holds the captioned photos among others. The baseline is float32 SigLIP on each whole photo of the
store, with each caption as it is written, ranked by cosine.
"""

import argparse
import json
import os
from pathlib import Path

import numpy as np

from benchmarks.made_up_views import views_of
from sightdb import Library, Settings
from sightdb.indexer.engines.neural import checkpoints
from sightdb.indexer.media.inputs import as_picture


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("home", type=Path, help="a store of photos, swept with embeddings")
    options.add_argument("captions", type=Path, help="such as captions_val2017.json")
    options.add_argument("--per-photo", type=int, default=5, help="captions of each photo")
    arguments = options.parse_args()
    dataset = json.loads(arguments.captions.read_bytes())
    with Library(arguments.home, "") as library:
        paths = [
            path for (path,) in library.sql("SELECT path FROM frames WHERE time_s IS NULL ORDER BY 1").rows
        ]
        by_name, texts, wanted = {os.path.basename(path): path for path in paths}, [], []
        for image in dataset["images"]:
            written = [
                entry["caption"] for entry in dataset["annotations"] if entry["image_id"] == image["id"]
            ]
            for caption in written[: arguments.per_photo] if image["file_name"] in by_name else []:
                texts.append(caption)
                wanted.append(by_name[image["file_name"]])
        found = {
            name: [
                [hit.path for hit in library.search(text, limit=5, min_confidence=floor)] for text in texts
            ]
            for name, floor in (("search", None), ("search with --min-confidence 0", 0))
        }
        with library._database.read_snapshot() as connection:
            model = checkpoints.load_image_text(views_of(connection).model, "float32")
    print(f"{len(texts):,} captions of {len({*wanted}):,} photos, among {len(paths):,}")
    pictures = [model.embed_pictures([as_picture(path, Settings().max_pixels).pixels])[0] for path in paths]
    ranked = np.array(paths)[np.argsort(-model.embed_texts(texts) @ np.transpose(pictures))[:, :5]].tolist()
    for name, lists in (*found.items(), ("float32 SigLIP", ranked)):
        first, among_five = (
            np.mean([path in hits[:n] for path, hits in zip(wanted, lists, strict=True)]) for n in (1, 5)
        )
        print(f"{name}: the first hit is right for {first:.3f}, one of five for {among_five:.3f}")


if __name__ == "__main__":
    main()
