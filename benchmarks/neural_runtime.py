"""The neural runtime on one core, beside float32 in transformers. It needs the oracle extra."""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
import torch
import transformers
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks.baseline import timed
from benchmarks.fine_names import name_of
from benchmarks.inputs import photos, scratch_library, spent_on_command, timed_command
from sightdb.detect.neural.runtime.model import Model
from sightdb.detect.neural.words import PROMPT
from sightdb.detect.nms import BY_IOU, nms
from sightdb.indexer.engines.neural import checkpoints
from sightdb.indexer.evaluation.matching import PictureDetections, rank
from sightdb.store.catalog.names import folded

_LOWEST_SCORE = -7
_THUMBNAIL_PIXELS = 320 * 180
_TEXT_BATCH = 32

_WORKER = """
import sys, numpy as np
import distributed, sightdb.indexer.scoring.scorer
from sightdb.indexer.engines.neural import checkpoints
picture = np.zeros((480, 640, 3), np.uint8)
checkpoints.load(checkpoints.OWL_VIT).kept([picture] * 3)
checkpoints.load_image_text().embed_pictures([picture] * 3)
if sys.argv[1:]:
    checkpoints.load(checkpoints.OWL_VIT).queries(["a dog"])
    checkpoints.load_image_text().embed_texts(["a dog"] * 12)
print(flush=True)
sys.stdin.read()
"""


def detections(size: tuple[int, int], scores: np.ndarray, boxes: np.ndarray) -> PictureDetections:
    """Suppress (windows, classes) scores, whose boxes are in shares of the picture's sides."""
    windows, keys = np.nonzero(scores >= _LOWEST_SCORE)
    order = np.lexsort((-scores[windows, keys], keys))
    windows, keys = windows[order], keys[order]
    corners = boxes[windows].astype(np.float64) * (size * 2)
    kept = nms(keys, corners, BY_IOU)
    return PictureDetections(size, keys[kept], scores[windows, keys][kept], corners[kept])


def detector(arguments: argparse.Namespace) -> None:
    """mAP by name, and the time from pixels to regions beside F, which is the forward pass alone."""
    entries = photos(arguments.dataset, arguments.split)[: arguments.photos]
    names = sorted({folded(name) for entry in entries for name in entry.names})
    texts, folder = [*map(PROMPT.format, names)], checkpoints.locate(checkpoints.OWL_VIT)
    model = transformers.OwlViTForObjectDetection.from_pretrained(folder)
    processor = transformers.OwlViTImageProcessorPil.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    one_name = tokenizer(texts[:1], return_tensors="pt")  # So that text adds next to nothing to F.
    pooled = model.owlvit.text_model(**tokenizer(texts, padding=True, return_tensors="pt")).pooler_output
    their_queries = model.owlvit.text_projection(pooled)[None]
    backbone = checkpoints.load(checkpoints.OWL_VIT)
    queries = backbone.queries(texts)

    seconds, ours, theirs = [], [], []
    for entry in entries:
        image = Image.open(entry.path).convert("RGB")
        size = image.size
        if arguments.thumbnails:
            scale = (_THUMBNAIL_PIXELS / image.width / image.height) ** 0.5
            image = image.resize([round(side * scale) for side in size], Image.Resampling.LANCZOS)
        spent, (windows,) = timed(backbone.windows, [np.asarray(image)])
        ours.append(detections(size, windows.features @ queries.T + windows.shifts[:, None], windows.boxes))
        pixels = processor(image, return_tensors="pt")["pixel_values"]
        forward, output = timed(model, one_name["input_ids"], pixels)
        logits, _ = model.class_predictor(output.image_embeds.flatten(1, 2), their_queries)
        centres, sides = np.split(output.pred_boxes[0].numpy(), 2, axis=1)
        corners = np.hstack([centres - sides / 2, centres + sides / 2]).clip(0, 1)
        theirs.append(detections(size, logits[0].numpy(), corners))
        seconds.append((spent, forward))

    spent, forward = np.mean(seconds[1:], axis=0)
    print(f"{len(entries)} pictures: {spent:.3f} s; F {forward:.3f} s; F/{forward / spent:.2f}")
    for label, found in (("sightdb", ours), ("float32", theirs)):
        rankings = rank(entries, found, dict(enumerate(names)), True, coco=True).values()
        results = [ranking.score(ranking.matches["score"], coco=True) for ranking in rankings]
        at_half, averaged = np.mean([(result.ap, result.coco_ap) for result in results], axis=0)
        print(f"{label}: mAP {at_half:.3f}; over IoU 0.5 to 0.95, {averaged:.3f}")


def siglip(arguments: argparse.Namespace) -> None:
    """Top-1 among their own names, for a spread of the 1st, 3rd, ... of the files OFFSET_NAME.JPEG."""
    paths = sorted(arguments.dataset.glob("*.JPEG"))[::2]
    paths = [paths[i] for i in np.linspace(0, len(paths) - 1, min(arguments.photos, len(paths)), dtype=int)]
    names = [*map(name_of, paths)]
    texts = [*map(PROMPT.format, names)]
    pictures = [np.asarray(Image.open(path).convert("RGB")) for path in paths]
    runtime, folder = checkpoints.load_image_text(), checkpoints.locate(checkpoints.SIGLIP)
    runtime.embed_pictures(pictures[:1]), runtime.embed_names(names)
    model = transformers.SiglipModel.from_pretrained(folder)
    processor = transformers.SiglipImageProcessorPil.from_pretrained(folder)
    encoded = map(Model(folder, checkpoints.SIGLIP.digest).tokenizer.encode, texts)
    ids = torch.tensor([[*tokens, *tokens[-1:] * (64 - len(tokens))] for tokens in encoded])

    def picture_passes() -> Iterator[tuple]:
        for picture in pictures:
            pixels = processor(picture, return_tensors="pt")["pixel_values"]
            yield *timed(runtime.embed_pictures, [picture]), *timed(model.vision_model, pixels)

    def text_passes() -> Iterator[tuple]:
        for first in range(0, len(texts), _TEXT_BATCH):
            batch = slice(first, first + _TEXT_BATCH)
            yield *timed(runtime.embed_names, names[batch]), *timed(model.text_model, ids[batch])

    embeddings = []
    for label, passes in (("picture", picture_passes()), ("name", text_passes())):
        spent, ours, forward, outputs = zip(*passes, strict=True)
        ours = np.concatenate(ours)
        theirs = torch.nn.functional.normalize(torch.cat([out.pooler_output for out in outputs])).numpy()
        spent, forward = sum(spent) / len(ours), sum(forward) / len(ours)
        print(f"A {label}: {spent:.4f} s; float32 {forward:.4f} s; {forward / spent:.2f} times", end="; ")
        print(f"mean cosine {(ours * theirs).sum(axis=1).mean():.4f}")
        embeddings.append((ours, theirs))
    for label, of_pictures, of_texts in zip(("sightdb", "float32"), *embeddings, strict=True):
        right = (of_pictures @ of_texts.T).argmax(axis=1) == np.arange(len(paths))
        print(f"{label}: top-1 {right.mean():.3f} among {len(texts)} names")


def footprint(arguments: argparse.Namespace) -> None:
    """The time of `class add NAME`, and the memory of two processes that have run both models."""
    with scratch_library():
        timed_command("class", "add", "warm-up")
        times = [spent_on_command("class", "add", name) for name in ("dog", "cat", "bus", "kite", "fork")]
    print("class add: {:.2f} s by the clock, {:.2f} CPU s".format(*np.median(times, axis=0)))
    subprocess.run([sys.executable, "-c", _WORKER], input=b"", capture_output=True, check=True)  # Builds.
    for label, options in (("pictures", []), ("pictures and text", ["text"])):
        command, workers = [sys.executable, "-c", _WORKER, *options], []
        for _ in range(2):
            workers.append(psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            workers[-1].stdout.readline()
        total = sum(worker.memory_full_info().pss for worker in workers)
        print(f"Two workers, {label}: {total / 1e9:.2f} GB, with shared pages counted once")
        for worker in workers:
            worker.communicate()


def main() -> None:
    parts = {part.__name__: part for part in (detector, siglip, footprint)}
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("part", choices=parts)
    options.add_argument("dataset", type=Path, nargs="?")
    options.add_argument("--split", default="test")
    options.add_argument("--photos", type=int, default=150)
    options.add_argument("--thumbnails", action="store_true", help="shrink photos to the area of 320x180")
    arguments = options.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    with threadpool_limits(1), torch.inference_mode():
        parts[arguments.part](arguments)


if __name__ == "__main__":
    main()
