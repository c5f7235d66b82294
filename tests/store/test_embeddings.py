"""Free text, searches by appearance, and the index behind both, on made-up views and a pretend model."""

import random
import shutil
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from PIL import Image

import sightdb
from sightdb import QueryError, SightdbError
from sightdb.detect.neural import view_codes
from sightdb.detect.neural.views import baselines, round_embeddings, view_type
from sightdb.detect.neural.windows import BOX_UNITS, rotation
from sightdb.indexer.engines.neural import checkpoints
from sightdb.store.catalog.registry import Checkpoint
from sightdb.store.catalog.views import BLOCK_FRAMES
from sightdb.store.postgres import schema
from sightdb.store.postgres.expressions import intern, raw
from sightdb.store.search import embeddings
from sightdb.web.api import routes
from tests import generated, made
from tests.cli.test_cli import invoke
from tests.generated import CLASSES, SIZE, Shown
from tests.store.test_search import BOX, all_pages, keep, paths

DIMENSIONS, SCALE = 200, 100
DETECTOR = Checkpoint("detector", None, "d", 8, Checkpoint("pretend", None, "p", DIMENSIONS))
COLOURS = ("red", "green", "blue")
WHOLE, LEFT = (0, 0, 1, 1), (0, 0, 0.5, 1)


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


def meaning(text):
    """Each word has a direction of its own."""
    words = text.removeprefix("a photo of ").split()
    return unit(sum(np.random.default_rng(zlib.crc32(w.encode())).normal(size=DIMENSIONS) for w in words))


def looks(pixels):
    """A picture means its colours."""
    return unit(pixels.mean(axis=(0, 1)) @ [*map(meaning, COLOURS)])


def as_views(vectors, boxes=WHOLE, baseline=60):
    views = np.zeros(len(vectors), view_type(DIMENSIONS))
    views["cells"], views["gain"] = round_embeddings(SCALE * np.asarray(vectors))
    views["window"] = -1
    at_zero = baselines(views)
    views["reference"] = views["everyday"] = 1
    views["reference"] = views["everyday"] = (baseline - at_zero) / (baselines(views) - at_zero)
    views["box"] = np.multiply(boxes, BOX_UNITS)
    return views


def write_views(connection, path, *of_frames):
    """Give a file's frames, in order of time, their views."""
    checkpoint_id = intern(connection, schema.checkpoint, key=DETECTOR.key, **DETECTOR.as_json())
    frames = """
        SELECT r.id FROM sightdb_store.frame r JOIN sightdb_store.file USING (content_id)
        WHERE path = %s ORDER BY time_s
    """
    upsert = """
        INSERT INTO sightdb_store.frame_views VALUES (%s, %s, %s)
        ON CONFLICT (frame_id, checkpoint_id) DO UPDATE SET views = excluded.views
    """
    for (frame,), views in zip(raw(connection).execute(frames, [path]).fetchall(), of_frames, strict=True):
        raw(connection).execute(upsert, [frame, checkpoint_id, views.tobytes()])


def show(library, **texts):
    """Each photo means a text, or as a whole one text, and in its left half another."""
    with library._database.transaction() as connection:
        for path, text in texts.items():
            parts = [text] if isinstance(text, str) else text
            write_views(connection, f"/{path}", as_views([*map(meaning, parts)], [WHOLE, LEFT][: len(parts)]))


def use_pretend_model(monkeypatch):
    model = SimpleNamespace(
        embed_texts=lambda texts: np.array([*map(meaning, texts)]),
        embed_pictures=lambda pictures: np.array([*map(looks, pictures)]),
        logit_scale=SCALE,
    )
    monkeypatch.setattr(checkpoints, "load_image_text", lambda naming, *_: {DETECTOR.naming: model}[naming])


@pytest.fixture
def zoo(library, database, monkeypatch):
    use_pretend_model(monkeypatch)
    generated.register(database)
    return library


@pytest.fixture
def album(zoo):
    keep(zoo, party=["person"] * 3, pets=["person"] * 3 + ["dog"], slice=[], dusk=["dog"], both=[])
    show(zoo, party="birthday cake", pets="birthday cake", slice=["kitchen", "birthday cake"])
    show(zoo, dusk="at night", both="dog near a lake")
    return zoo


def test_free_text_finds_frames_and_boxes_and_registers_nothing(album):
    hits = album.search("birthday   cake")
    assert sorted(hit.path for hit in hits) == ["/party", "/pets", "/slice"]
    assert (hits.phrases, hits.by_appearance, hits.is_partial, hits.sql) == (
        ("birthday cake",),
        False,
        False,
        "",
    )
    found = {hit.path: hit.detections for hit in hits}
    (whole,), (part,) = found["/party"], found["/slice"]
    assert (whole.box, part.box) == ((0, 0, *SIZE), pytest.approx((0, 0, 50, 80), abs=0.01))
    assert (part.class_name, part.confidence) == ("birthday cake", pytest.approx(hits[0].score))
    assert paths(album, "volcano") == []
    assert len(album.classes()) == len(CLASSES)


@pytest.mark.parametrize(
    ("query", "phrases", "found"),
    [
        ("dogs", (), "dusk pets"),
        ("dog near a lake", ("dog near a lake",), "both"),
        ("near a lake", ("near a lake",), "both"),
        ("birthday cake " * 20, (("birthday cake " * 20).strip(),), "party pets slice"),
        ('"birthday cake" and person >= 3 and not dog', ("birthday cake",), "party"),
        ("birthday cake and not person", ("birthday cake",), "slice"),
        ('dog and not "at night"', ("at night",), "pets"),
        ('not "at night" and not "birthday cake"', ("at night", "birthday cake"), "both"),
        ('"at night" or "kitchen"[confidence > 0.9]', ("at night", "kitchen"), "dusk slice"),
        ('"at night" or not person', ("at night",), "both dusk slice"),
    ],
    ids=range(10),
)
def test_phrases_are_told_from_the_language_and_combine_with_it(album, query, phrases, found, tmp_path):
    hits = album.search(query)
    assert (hits.phrases, sorted(hit.path[1:] for hit in hits)) == (phrases, found.split())
    detections = {"party": 3, "pets": 4, "dusk": 1}
    exported = album.export(tmp_path / "found.csv", query=query)
    assert exported == sum(detections.get(name, 0) for name in found.split())


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ('"red car" >= 2', "takes no count"),
        ('"red car" above dog', "takes no count"),
        ("red car[size > 10%]", "takes no count"),
        ("red car[only]", "there is no class"),
        ("dog >= many", "whole number"),
        ("(dog or cat", "ends where"),
        ("/m/0none", "no class is linked"),
        ("inside \0", "printable"),
        ("inside \udcff", "printable"),
        (" ", "ends where"),
    ],
    ids=range(10),
)
def test_what_cannot_be_free_text_is_refused(album, query, cause):
    with pytest.raises(QueryError, match=cause):
        album.search(query)


def test_free_text_has_no_tracks(album):
    with pytest.raises(SightdbError, match="--min-seconds needs classes"):
        album.search("at night", min_seconds=1)


def test_a_misspelt_class_is_free_text_with_a_hint(album, caplog):
    assert (album.search("volcano").phrases, album.search("persn").phrases) == (("volcano",), ("persn",))
    assert caplog.messages == ["There is no class 'persn'; did you mean 'person'?"]


def test_a_store_says_how_to_get_the_embeddings_that_it_lacks(zoo, caplog):
    keep(zoo, old=["dog"], new=[])
    for attempt in ({"query": "red car"}, {"query": "inside a church"}, {"like": 1, "box": BOX}):
        with pytest.raises(SightdbError, match="class add --vocabulary everyday && sightdb index"):
            zoo.search(**attempt)
    assert not zoo.search(like=1).by_appearance
    show(zoo, new="red car")
    assert zoo.search("red car").is_partial
    assert "Some files have no embeddings" in caplog.text
    assert paths(zoo, 'not "at night"') == ["new"]
    show(zoo, old="snow")
    assert not zoo.search("red car").is_partial


def test_examples_are_compared_by_appearance(zoo, tmp_path):
    keep(zoo, red=[], green=["dog"], lawn=[], blue=[])
    show(zoo, red="red", green="green", lawn=["house", "green green grass"], blue="blue")
    flag = Image.new("RGB", (90, 30), "red")
    flag.paste("lime", (60, 0, 90, 30))
    flag.save(tmp_path / "flag.png")
    film = made.video(tmp_path / "a.mp4", [(n, Image.new("RGB", (64, 64), COLOURS[n])) for n in range(3)])
    assert paths(zoo, "", like=flag) == paths(zoo, "", like=film) == ["red"]
    assert paths(zoo, "", like=film, at_s=2) == ["blue"]
    green, lawn = hits = zoo.search(like=tmp_path / "flag.png", box=(60, 0, 200, 30))
    assert hits.by_appearance
    assert (green.score, lawn.detections[0].box[2]) == (
        pytest.approx(1, abs=0.01),
        pytest.approx(50, abs=0.01),
    )
    (again,) = zoo.search(like=green.frame_id)
    assert (again.path, again.score) == ("/lawn", pytest.approx(lawn.score, abs=0.01))
    assert paths(zoo, "not dog", like=flag, box=(60, 0, 90, 30)) == ["lawn"]
    printed = invoke("search", "--like", tmp_path / "flag.png", "--box", "60,0,90,30", "--format", "paths")
    assert printed.stdout.split() == ["/green", "/lawn"]
    token = zoo.search(like=flag, box=(60, 0, 90, 30), limit=1).next
    refused = {
        "covers no pixel": {"box": (95, 0, 99, 9)},
        "four numbers": {"box": (1, 2)},
        "token": {"after": token},
    }
    for cause, choices in refused.items():
        with pytest.raises(SightdbError, match=cause):
            zoo.search(like=flag, **choices)


def test_the_command_line_and_the_api_say_what_was_free_text(album, tmp_path, caplog):
    with caplog.at_level("INFO", "sightdb"):
        assert album.export(tmp_path / "dusk.csv", query="at night") == 1
    assert "Taking 'at night' as free text" in caplog.text
    printed = invoke("search", "at", "night", "--format", "paths")
    assert (printed.stdout, "sightdb class add -- 'at night'" in printed.stderr) == ("/dusk\n", True)
    with pytest.raises(SightdbError, match="has no SQL"):
        invoke("search", "at night", "--format", "sql")
    Image.new("RGB", (40, 40), "blue").save(tmp_path / "sky.png")
    album.index(tmp_path / "sky.png")
    show(album, both="blue")
    (sky,) = album.search("not dog", path=tmp_path / "sky.png")
    (app := FastAPI()).include_router(routes(album))
    for asked, phrases, path in (
        ("q=at night", ["at night"], "/dusk"),
        (f"like={sky.frame_id}&box=0,0,9,9", [], "/both"),
    ):
        page = TestClient(app).get(f"/api/search?{asked}").json()
        assert (page["phrases"], page["is_partial"]) == (phrases, True)
        assert [hit["path"] for hit in page["hits"]] == [path]


def test_a_run_of_frames_is_one_hit_however_long(zoo, database):
    texts = ["snow"] * 3 + ["sea"] * 100 + ["snow"] + ["sea"] * 2
    generated.store(database, [Shown("/film", time_s, CLASSES, []) for time_s in range(len(texts))])
    with database.transaction() as connection:
        write_views(connection, "/film", *(as_views([meaning(text)]) for text in texts))
    assert [(hit.start_s, hit.end_s) for hit in zoo.search("sea")] == [(3, 103), (104, 106)]
    assert [(hit.start_s, hit.end_s) for hit in zoo.search('not "sea"')] == [(0, 3), (103, 104)]


def test_pages_and_filters_give_what_scoring_every_view_gives(zoo, database, monkeypatch):
    rng, best = np.random.default_rng(0), {}
    photos = [one for one in generated.random_frames(random.Random(0), 250) if one.time_s is None]
    generated.store(database, photos)
    with database.transaction() as connection:
        for photo in photos:
            vectors = unit(rng.normal(size=(rng.integers(1, 4), DIMENSIONS)) + 4 * meaning("sea"))
            views = as_views(vectors, baseline=rng.uniform(33, 37, len(vectors)))
            write_views(connection, photo.path, views)
            best[photo.path] = max(SCALE * vectors @ meaning("sea") - baselines(views))
    monkeypatch.setattr("sightdb.store.search.postings._FIRST_SHORTLIST", 1)
    monkeypatch.setattr(embeddings, "_RESCORED_AT_ONCE", 50)
    for choices in ({}, {"collection": "few"}):
        hits = all_pages(zoo, 15, "sea", min_confidence=0, **choices)
        wanted = {one.path for one in photos if one.collection == choices.get("collection", one.collection)}
        assert sorted(hit.path for hit in hits) == sorted(wanted)
        evidence = [hit.detections[0].score for hit in hits]
        assert evidence == pytest.approx([best[hit.path] for hit in hits], abs=0.3)
        assert evidence == pytest.approx(sorted(evidence, reverse=True), abs=0.01)
    mixed = '"sea" and dog and not cat'
    assert paths(zoo, mixed, limit=5) == paths(zoo, mixed, limit=0)[:5] != []


def test_the_index_follows_every_change_and_encodes_only_what_changed(album, database, monkeypatch):
    encoded, encode = [], view_codes.encode
    monkeypatch.setattr(
        view_codes, "encode", lambda views, *rest: encoded.append(len(views)) or encode(views, *rest)
    )
    assert paths(album, "snow") == paths(album, "snow") == []
    with database.transaction() as connection:
        raw(connection).execute(f"ALTER TABLE sightdb_store.frame ALTER id RESTART {3 * BLOCK_FRAMES}")
    keep(album, early=[], late=[])
    with database.transaction() as slow:  # It writes first and commits last, and nothing waits for it.
        write_views(slow, "/early", as_views([meaning("snow")]))
        show(album, late="snow")
        assert paths(album, "snow") == ["late"]
    assert paths(album, "snow") == ["early", "late"]
    show(album, late="rain")
    assert (paths(album, "snow"), paths(album, "rain")) == (["early"], ["late"])
    with database.transaction() as connection:
        raw(connection).execute("DELETE FROM sightdb_store.frame WHERE id > 100")
    assert paths(album, "snow") == []
    assert encoded == [6, 1, 2, 2, 0]


def test_a_restored_store_is_not_misled_by_an_index_and_check_drops_a_damaged_one(
    album, new_database_url, tmp_path
):
    album.backup(tmp_path / "backup.zip")
    show(album, dusk="snow")
    assert paths(album, "snow") == ["dusk"]
    (folder,) = album.home.glob("views-*")
    with sightdb.Library(tmp_path / "other", new_database_url()) as other:
        other.restore(tmp_path / "backup.zip")
        copy = shutil.copytree(folder, other.home / (folder.name[:-8] + other._database.identity()[:8]))
        assert (paths(other, "snow"), paths(other, "at night")) == ([], ["dusk"])
        assert other.check() == []
        size = (copy / "data.mdb").stat().st_size
        with (copy / "data.mdb").open("r+b") as file:
            for offset in range(size // 8 // 4096 * 4096 + 2000, size, 4096):
                file.seek(offset)
                file.write(b"damage")
        assert ["index of embeddings" in finding.problem for finding in other.check()] == [True]
        assert paths(other, "at night") == ["dusk"]


@pytest.mark.parametrize("count", [1, 30, 2500])
def test_estimates_are_unbiased_and_their_bounds_hold(count):
    rng = np.random.default_rng(count)
    spread = np.linspace(2, 0.2, DIMENSIONS)
    views = as_views(unit(rng.normal(size=(count, DIMENSIONS)) * spread + 15 * meaning("picture")))
    typical, query = unit(rng.normal(size=(2, DIMENSIONS)) + 15 * meaning("text")) @ rotation(DIMENSIONS)
    data = view_codes.encode(views, np.arange(count, dtype=np.uint16), typical).as_bytes()
    codes, (estimates, bounds) = (
        view_codes.Codes.from_bytes(data, DIMENSIONS),
        np.empty((2, count), np.float32),
    )
    view_codes.upper_bounds(codes, query, 0.0, estimates)
    view_codes.upper_bounds(codes, query, 1.0, bounds)
    errors = (views["cells"] @ query * views["gain"] - estimates) / (bounds - estimates)
    assert codes.frames.tolist() == [*range(count)]
    assert np.abs(errors).max() < 5
    if count > 1000:
        assert (errors.mean(), errors.std()) == (pytest.approx(0, abs=0.15), pytest.approx(1, abs=0.2))
        assert (bounds - estimates).mean() < 0.8 * estimates.std()
