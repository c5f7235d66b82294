"""Times free text and searches by appearance through the Python API, and measures their recall.

Recall is the share of the top 50 frames, by float32 products with every stored view, that a search returns.
Queries are COCO captions and short phrases; examples are stored frames and new photos. CPU time is that of
this process and of its Postgres backends. Faiss gets the same views, with their baselines as a coordinate.
"""

import argparse
import functools
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import psutil

from benchmarks import inputs
from benchmarks.made_up_views import views_of
from sightdb import Library, Settings
from sightdb.detect.arrays import Float32s, Ints
from sightdb.detect.neural.views import baselines
from sightdb.detect.neural.windows import rotation
from sightdb.detect.neural.words import prompted
from sightdb.indexer.engines.neural.queries import embed_example, embed_texts
from sightdb.indexer.media.inputs import as_picture
from sightdb.library import queries
from sightdb.store.catalog.views import block_tokens

TOP = 50
PHRASES = """
    sunset at the beach, red car, birthday cake, at night, a dog on a sofa, people riding horses, deep snow,
    kids playing football, an old steam train, food on a table, city street, cat sleeping, a small bird,
    black and white photo, sailing boat on a lake, a family portrait, green hills, a plane taking off,
    living room, a man on a motorbike, cows in a field, a yellow bus, a baby laughing, wine bottles
"""
_PADDING = 16  # Faiss's vector code needs a multiple of this many dimensions.


def stored_blocks(library: Library) -> Iterator[tuple[Ints, Float32s]]:
    """Yield each block's views: their frames, and rows of their embeddings followed by their baselines."""
    with library._database.read_snapshot() as connection:
        stored = views_of(connection)
        for checkpoint_id, block, _ in block_tokens(connection):
            frames, views = stored.of_block(connection, checkpoint_id, block)
            rows = np.zeros((len(views), stored.model.dimensions + _PADDING), np.float32)
            np.multiply(views["cells"], views["gain"][:, None], out=rows[:, :-_PADDING])
            rows[:, -1] = baselines(views)
            yield frames, rows


def best_frames(frames: Ints, scores: Float32s) -> list[int]:
    """Return the top frames, given some views' frames and scores."""
    return [*dict.fromkeys(frames[np.argsort(-scores, kind="stable")].tolist())][:TOP]


def exact_frames(library: Library, vectors: Float32s) -> list[list[int]]:
    owners, scores = [], []
    for frames, rows in stored_blocks(library):
        products, kept = vectors @ rows.T, min(3 * TOP, len(frames))
        best = np.argpartition(products, -kept)[:, -kept:]
        owners.append(frames[best])
        scores.append(np.take_along_axis(products, best, 1))
    return [*map(best_frames, np.hstack(owners), np.hstack(scores))]


def report(
    name: str, searches: Sequence[Callable[[], Any]], truth: Sequence[list[int]], backends: Any = ()
) -> None:
    """Print times and recall. Each search returns frame ids, and the first also runs once before."""

    def cpu_seconds() -> float:
        return time.process_time() + sum(int(path.read_text().split()[0]) for path in backends) / 1e9

    searches[0]()
    times, recalls = [], []
    for search, wanted in zip(searches, truth, strict=True):
        start = time.perf_counter(), cpu_seconds()
        recalls.append(len({*search()} & {*wanted}) / len(wanted))
        times.append(np.subtract((time.perf_counter(), cpu_seconds()), start) * 1000)
    (clock, cpu), (clock_95, cpu_95) = np.percentile(times, [50, 95], axis=0)
    print(
        f"{name:42} median {clock:.0f} ms, p95 {clock_95:.0f} ms; CPU {cpu:.0f} and {cpu_95:.0f} ms; "
        f"recall {np.mean(recalls):.3f}, at worst {min(recalls):.2f}",
        flush=True,
    )


def compare_with_faiss(library: Library, kinds: dict[str, tuple[Float32s, list[list[int]]]]) -> None:
    import faiss

    faiss.omp_set_num_threads(1)
    owners, (_, sample) = [], next(stored_blocks(library))
    flat, lists = (
        faiss.index_factory(sample.shape[1], description, faiss.METRIC_INNER_PRODUCT)
        for description in ("SQ8", f"IVF{len(sample) // 40 + 1},SQ8")
    )
    flat.train(sample)
    lists.train(sample)
    for frames, rows in stored_blocks(library):
        flat.add(rows)
        lists.add(rows)
        owners.append(frames)
    frames = np.concatenate(owners)

    def search(index: Any, vector: Float32s) -> list[int]:
        (scores,), (views,) = index.search(vector[None], 3 * TOP)
        return best_frames(frames[views[views >= 0]], scores[views >= 0])

    print(f"Faiss holds {flat.ntotal * flat.code_size / 1e6:.0f} MB in each index")
    for name, (vectors, truth) in kinds.items():
        report(f"Faiss SQ8, {name}", [functools.partial(search, flat, v) for v in vectors], truth)
        for lists.nprobe in sorted({max(1, lists.nlist // share) for share in (64, 16, 8, 4)}):
            searches = [functools.partial(search, lists, vector) for vector in vectors]
            report(f"Faiss IVF{lists.nlist},SQ8, {lists.nprobe} lists, {name}", searches, truth)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("home", type=Path, help="a store that benchmarks.made_up_views built")
    options.add_argument("captions", type=Path, help="COCO's captions, as JSON")
    options.add_argument("photos", type=Path, help="a folder of photos that the store has not seen")
    options.add_argument("--queries", type=int, default=40, help="of each kind")
    options.add_argument("--faiss", action="store_true", help="also time Faiss's flat and IVF 8-bit indexes")
    arguments, rng = options.parse_args(), np.random.default_rng(0)
    count = arguments.queries
    captions = [entry["caption"] for entry in json.loads(arguments.captions.read_bytes())["annotations"]]
    texts = [" ".join(text.split()) for text in PHRASES.split(",")[: count // 2]]
    texts += [" ".join(text.split()) for text in rng.permutation(captions)[: count - len(texts)]]
    photos = sorted(arguments.photos.iterdir())[:count]
    with Library(arguments.home, "") as library:

        def search(query: str = "", **choices: Any) -> list[int]:
            return [hit.frame_id for hit in library.search(query, limit=TOP, min_confidence=0, **choices)]

        start = time.process_time()
        search(f'"{texts[0]}"')
        print(f"The first search, which builds any missing index: {time.process_time() - start:.1f} CPU s")
        search(f'"{texts[-1]}"')
        maps = psutil.Process().memory_maps()
        index = sum(one.rss for one in maps if one.path.endswith("data.mdb"))
        print(f"Resident: {index / 1e6:.0f} MB of index, in {sum(one.rss for one in maps) / 1e6:.0f} MB")
        with library._database.read_snapshot() as connection:
            stored = views_of(connection)
            ((last,),) = connection.exec_driver_sql("SELECT max(frame_id) FROM public.frames")
            examples = np.sort(rng.choice(last, min(count, last), replace=False)) + 1
            owners, views = stored.of_frames(connection, examples)
            active = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND usename = user"
            backends = [Path(f"/proc/{pid}/schedstat") for (pid,) in connection.exec_driver_sql(active)]
        pixels = (as_picture(photo, Settings().max_pixels).pixels for photo in photos)
        prompts = [*map(prompted, texts)]
        encoded = dict(zip(prompts, embed_texts(stored.model, prompts), strict=True))
        new = [*encoded.values(), *(embed_example(stored.model, picture) for picture in pixels)]
        vectors = np.vstack(
            [new @ rotation(stored.model.dimensions), views["cells"][np.searchsorted(owners, examples)]]
        )
        vectors = np.pad(vectors.astype(np.float32), [(0, 0), (0, _PADDING)])
        vectors[: len(texts), -1] = -1
        truth, stop = exact_frames(library, vectors), len(texts) + len(photos)
        of_texts, of_photos = truth[: len(texts)], truth[len(texts) : stop]
        of_examples = [
            [f for f in best if f != own] for best, own in zip(truth[stop:], examples, strict=True)
        ]
        searches = [functools.partial(search, '"' + text.replace('"', '""') + '"') for text in texts]
        report("Free text", searches, of_texts, backends)
        with patch.object(queries, "embed_texts", lambda _, asked: [encoded[text] for text in asked]):
            report("Free text, already encoded", searches, of_texts, backends)
        report(
            "Like a stored frame",
            [functools.partial(search, like=f) for f in examples],
            of_examples,
            backends,
        )
        report("Like a new photo", [functools.partial(search, like=p) for p in photos], of_photos, backends)
        if arguments.faiss:
            compare_with_faiss(
                library, {"text": (vectors[: len(texts)], of_texts), "like": (vectors[stop:], truth[stop:])}
            )
    os.environ.update(SIGHTDB_HOME=str(arguments.home), SIGHTDB_DATABASE_URL="")
    times = []
    for text in texts[:3]:
        inputs.wait_until_stopped(arguments.home)
        times.append(inputs.spent_on_command("search", text))
    print(
        "The whole process, with the server stopped: {:.2f} s, {:.2f} CPU s".format(*np.median(times, axis=0))
    )


if __name__ == "__main__":
    main()
