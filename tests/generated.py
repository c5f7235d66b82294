"""Stores of made-up detections, and a plain evaluator of queries that shares no code with the real one."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import entities, runs
from sightdb.store.postgres import schema
from sightdb.store.postgres.expressions import intern
from sightdb.store.results.contents import Content
from sightdb.store.results.coverage import Scope, as_ranges
from sightdb.store.results.detections import STORED_DETECTION
from sightdb.store.results.files import WalkedFile
from sightdb.store.results.writing import ScoredChunk, ScoredFrame, write
from tests import made

CLASSES = ["dog", "cat", "car", "person", "puppy"]
MEANS = {name: {name} for name in CLASSES} | {"animal": {"dog", "cat", "puppy"}, "dog": {"dog", "puppy"}}
SIZE = (100, 80)


@dataclass
class Shown:
    path: str
    time_s: float | None
    scored: list[str]
    objects: list[tuple[str, float, tuple[float, ...]]]
    collection: str = "default"


def register(database):
    made.register(database, *["ring"] * len(CLASSES), names=CLASSES)
    mids = {name: f"/m/0{number}" for number, name in enumerate([*CLASSES, "animal"])}
    facts = [(mid, "name", name.title()) for name, mid in mids.items()] + [
        (mids["car"], "alias", "Motor car")
    ]
    facts += [
        (mids[child], "parent", mids[up])
        for child, up in [("dog", "animal"), ("cat", "animal"), ("puppy", "dog")]
    ]
    with database.transaction() as connection:
        entities.merge(connection, facts)
        for class_id, name in enumerate(CLASSES, 1):
            catalog.link(connection, class_id, mids[name])


def store(database, frames, classes=CLASSES):
    """Class ids and version ids both count from 1, in the order of `classes`."""
    with database.transaction() as connection:
        settings_id = runs.settings_id(connection, {})
        for path, of_file in itertools.groupby(frames, lambda frame: frame.path):
            of_file = [*of_file]
            is_video = of_file[0].time_s is not None
            content = Content(path.encode(), [0.0] if is_video else None, b"shown " + path.encode())
            versions = as_ranges(np.array(sorted(classes.index(name) + 1 for name in of_file[0].scored)))
            rows = [
                ScoredFrame(
                    one.time_s, one.time_s + 1 if is_video else None, SIZE, records(one.objects, classes)
                )
                for one in of_file
            ]
            sampling = "--frames 1" if is_video else None
            scored = ScoredChunk(content, 0, Scope(settings_id, versions, sampling), rows)
            label = intern(connection, schema.collection, name=of_file[0].collection)
            write(connection, [(WalkedFile(path, "stamp"), content)], [scored], label)


def records(objects, classes=CLASSES):
    ids = [classes.index(name) + 1 for name, _, _ in objects]
    return np.array(
        [
            (class_id, class_id, 1, sure, sure, box)
            for class_id, (_, sure, box) in zip(ids, objects, strict=True)
        ],
        STORED_DETECTION,
    )


def random_frames(rng, files, folder="/media"):
    """Coarse numbers make ties, and boxes that touch or coincide."""
    frames = []
    for number in range(files):
        scored = [name for name in CLASSES if rng.random() < 0.9] or ["dog"]
        path = f"{folder}/{rng.choice(['a', 'ab'])}/{number}"
        label = rng.choice(["default"] * 5 + ["few"])
        for time_s in range(rng.randint(1, 12)) if rng.random() < 0.2 else [None]:
            objects = []
            for name in rng.choices(
                scored, [2 ** -CLASSES.index(name) for name in scored], k=rng.randint(0, 6)
            ):
                x = rng.randrange(0, 60, 10)
                y = rng.randrange(0, 50, 10)
                sure = rng.choice([rng.random(), 0.5])
                box = (x, y, x + rng.randrange(10, 50, 10), y + rng.randrange(10, 40, 10))
                objects.append((name, float(np.float32(sure)), rng.choice([box, box, (20, 20, 50, 50)])))
            frames.append(Shown(path, time_s, scored, objects, label))
    return frames


def random_query(rng, depth=2):
    """As text, and as nested tuples."""

    def term():
        name = rng.choice([*MEANS])
        conditions = [
            (subject, rng.choice(["<", "<=", ">", ">="]), rng.choice(values))
            for subject, values in (("confidence", [0.1, 0.5, 0.8]), ("size", [0.05, 0.1]))
            if rng.random() < 0.15
        ]
        inner = ", ".join(" ".join(map(str, condition)) for condition in conditions)
        return rng.choice([name, name.upper(), f'"{name}"']) + f"[{inner}]" * bool(inner), (name, conditions)

    kind = rng.choice(["term", "term", "count", "relation"] + ["and", "and", "or", "not"] * depth)
    if kind in ("and", "or"):
        texts, trees = zip(*(random_query(rng, depth - 1) for _ in range(rng.randint(2, 3))), strict=True)
        return "(" + f" {kind} ".join(texts) + ")", (kind, *trees)
    if kind == "not":
        text, tree = random_query(rng, depth - 1)
        return f"NOT {text}", ("not", tree)
    text, operand = term()
    if kind == "relation":
        relation, (other_text, other) = rng.choice([*RELATIONS]), term()
        return f"{text} {relation} {other_text}", ("relation", operand, relation, other)
    sign, n = rng.choice([">=", ">", "=", "<", "<="]), rng.randint(1, 2)
    if kind == "term":
        return text, ("count", operand, 1)
    at_least, over = ("count", operand, n), ("count", operand, n + 1)
    trees = {">=": at_least, ">": over, "<": ("not", at_least), "<=": ("not", over)}
    return f"{text} {sign} {n}", trees.get(sign, ("and", at_least, ("not", over)))


def _area(box):
    return (box[2] - box[0]) * (box[3] - box[1])


def _gaps(a, b):
    return [max(a[axis], b[axis]) - min(a[axis + 2], b[axis + 2]) for axis in (0, 1)]


def _shared(a, b):
    return math.prod(max(0, -gap) for gap in _gaps(a, b))


def _same(a, b):
    return _shared(a, b) / (_area(a) + _area(b) - _shared(a, b)) > 0.5


RELATIONS = {
    "above": lambda a, b: a[1] < b[1] and a[3] < b[3] and _gaps(a, b)[0] < 0,
    "below": lambda a, b: RELATIONS["above"](b, a),
    "left of": lambda a, b: a[0] < b[0] and a[2] < b[2],
    "right of": lambda a, b: RELATIONS["left of"](b, a),
    "inside": lambda a, b: 5 * _shared(a, b) >= 4 * _area(a) and _area(a) < _area(b),
    "near": lambda a, b: max(_gaps(a, b)) <= min(max(box[2] - box[0], box[3] - box[1]) for box in (a, b)) / 2,
}
SIGNS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


class Naive:
    def __init__(self, frames):
        self.frames = frames
        self.showing = {
            name: sum(
                any(item[0] == name and item[1] >= np.float32(0.3) for item in one.objects) for one in frames
            )
            for name in CLASSES
        }

    def rarity(self, names):
        showing = sum(map(self.showing.get, names))
        return round(math.log(1 + len(self.frames) / min(1 + showing, len(self.frames))), 1)

    def objects(self, frame, term):
        name, conditions = term
        if not any(subject == "confidence" for subject, _, _ in conditions):
            conditions = [*conditions, ("confidence", ">=", 0.3)]
        return [
            (label, sure, box)
            for label, sure, box in frame.objects
            if label in MEANS[name]
            and all(
                SIGNS[sign](_area(box) / 8000, value)
                if subject == "size"
                else SIGNS[sign](sure, np.float32(value))
                for subject, sign, value in conditions
            )
        ]

    def judge(self, frame, tree, negated=False):
        """Whether it holds; its score; and its rarity, which is None if it could hold with no object."""
        kind, *parts = tree
        if kind == "not":
            return self.judge(frame, parts[0], not negated)
        if kind in ("and", "or"):
            judged = [self.judge(frame, part, negated) for part in parts]
            ranked = [(score, rarity) for _, score, rarity in judged if rarity]
            if (kind == "and") != negated:
                total = sum(rarity for _, rarity in ranked)
                holds = all(result[0] for result in judged)
                return (
                    holds,
                    holds * math.prod(score ** (rarity / total) for score, rarity in ranked),
                    total or None,
                )
            if len(ranked) < len(judged):
                return any(result[0] for result in judged), 1, None
            rarities = [rarity for _, rarity in ranked]
            return (
                any(result[0] for result in judged),
                max(s ** (max(rarities) / rarity) for s, rarity in ranked),
                min(rarities),
            )
        names = [MEANS[term[0]] for term in parts[::2]]
        rarities = [*map(self.rarity, names)]
        found = [self.objects(frame, term) for term in parts[::2]]
        if kind == "count":
            order = [(sure, CLASSES.index(name), box) for name, sure, box in found[0]]
            once = [
                a[0]
                for a in order
                if not any(b[1] != a[1] and b[:2] > a[:2] and _same(a[2], b[2]) for b in order)
            ]
            scores = sorted(once, reverse=True)[parts[1] - 1 :]
        else:
            scores = [
                (a[1] ** rarities[0] * b[1] ** rarities[1]) ** (1 / sum(rarities))
                for a, b in itertools.product(*found)
                if RELATIONS[parts[1]](a[2], b[2]) and not (names[0] & names[1] and _same(a[2], b[2]))
            ]
        if negated:
            return not scores and set().union(*names) <= {*frame.scored}, 1, None
        return bool(scores), max(scores, default=0), sum(rarities)

    def hits(self, score_of, wanted=lambda frame: True):
        """(path, time, start, end, score), best first. `score_of` gives None for no match."""
        found = []
        for path, frames in itertools.groupby(filter(wanted, self.frames), lambda frame: frame.path):
            scored = [(score_of(frame), frame.time_s) for frame in frames]
            runs = [
                [*run]
                for holds, run in itertools.groupby(scored, lambda entry: entry[0] is not None)
                if holds
            ]
            bests = [(max(run, key=lambda entry: np.float32(entry[0])), run) for run in runs]
            for n, ((score, time_s), run) in enumerate(
                sorted(bests, key=lambda entry: -np.float32(entry[0][0]))
            ):
                span = (None, None) if time_s is None else (run[0][1], run[-1][1] + 1)
                found.append((path, time_s, *span, float(np.float32(score)) * 2 / (2 + n)))
        return sorted(found, key=lambda entry: (-entry[-1], entry[0], entry[1] or 0))

    def search(self, tree, wanted=lambda frame: True):
        def score_of(frame):
            holds, score, rarity = self.judge(frame, tree)
            return (score if rarity else 1) if holds else None

        return self.hits(score_of, wanted)
