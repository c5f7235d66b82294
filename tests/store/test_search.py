"""Queries, against a plain evaluator and on the cases that broke other tools."""

import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sightdb import HitCount, QueryError, SightdbError
from sightdb.store.catalog import classes as catalog
from sightdb.store.catalog import entities
from sightdb.store.results import packed_postings
from sightdb.store.search import candidates, counting
from tests import generated, made
from tests.cli.test_cli import invoke
from tests.generated import CLASSES, Naive, Shown

BOX, ELSEWHERE = (10, 10, 40, 40), (60, 40, 90, 70)


@pytest.fixture
def zoo(library, database):
    generated.register(database)
    return library


def keep(library, **photos):
    """Each photo's objects are names, or (name, confidence, box)."""
    frames = [
        Shown(
            f"/{path}",
            None,
            CLASSES,
            [(item, 0.9, BOX) if isinstance(item, str) else item for item in objects],
        )
        for path, objects in photos.items()
    ]
    generated.store(library._database, frames)


def paths(library, query, **choices):
    return [hit.path[1:] for hit in library.search(query, **choices)]


def told(hits):
    return [
        (hit.path, hit.time_s, hit.start_s, hit.end_s, pytest.approx(hit.score, rel=1e-6)) for hit in hits
    ]


def all_pages(library, limit, *query, **choices):
    pages = [library.search(*query, limit=limit, **choices)]
    while pages[-1].next:
        pages.append(library.search(*query, limit=limit, after=pages[-1].next, **choices))
    return [hit for page in pages for hit in page]


def pack(database, monkeypatch):
    """Pack every class's posting list, and return how many there are."""
    monkeypatch.setattr(packed_postings, "MIN_FRAMES", 1)
    with database.session() as session:
        packed_postings.pack(session)
        return session.execute("SELECT count(packed_frames) FROM sightdb_store.class_tally").fetchone()[0]


@pytest.mark.parametrize(
    ("seed", "files", "is_packed"), [(0, 10, False), (1, 150, False), (2, 500, False), (2, 500, True)]
)
def test_random_queries_agree_with_a_naive_evaluator(zoo, database, seed, files, is_packed, monkeypatch):
    rng = random.Random(seed)
    naive = Naive(generated.random_frames(rng, files))
    generated.store(database, naive.frames)
    if is_packed:  # In short steps, and with ids that collide, as in a huge store.
        pack(database, monkeypatch)
        monkeypatch.setattr(candidates, "_FIRST_PACKED", 5)
        monkeypatch.setattr(candidates, "_MAX_TABLE_BITS", 7)
    filters = [
        *[({}, lambda frame: True)] * 3,
        (
            {"collection": "default", "path": "/media/a"},
            lambda frame: frame.collection == "default" and "/a/" in frame.path,
        ),
        ({"path": naive.frames[5].path}, lambda frame: frame.path == naive.frames[5].path),
    ]
    for number in range(70):
        text, tree = generated.random_query(rng)
        choices, wanted = rng.choice(filters)
        limit = rng.choice([1, 5, 30])
        expected = naive.search(tree, wanted)
        hits = zoo.search(text, limit=limit, **choices)
        assert told(hits) == expected[:limit], text
        assert bool(hits.next) == (len(expected) > limit), text
        if number % 4 == 0:
            up_to = [3, len(expected), 1000][number % 3] or 1
            counted = HitCount(min(up_to, len(expected)), len(expected) <= up_to)
            assert zoo.count_hits(text, up_to=up_to, **choices) == counted, text
        if number % 7 == 0:
            assert told(all_pages(zoo, len(expected) // 4 + 1, text, **choices)) == expected, text
            photos = [(path, score) for _, path, time_s, _, score in zoo.sql(hits.sql).rows if time_s is None]
            assert photos == [
                (hit[0], pytest.approx(hit[-1], rel=1e-6)) for hit in expected if hit[1] is None
            ]


def test_a_packed_list_and_a_remembered_filter_go_with_a_write(zoo, database, monkeypatch):
    keep(zoo, **{f"{n % 2}/{n}": [("car", 0.4 + n / 1000, BOX)] for n in range(200)})
    assert pack(database, monkeypatch) == 1
    assert [paths(zoo, "car", path="/1", limit=2) for _ in range(6)] == [["1/199", "1/197"]] * 6
    keep(zoo, **{"1/new": [("car", 0.9, BOX), ("car", 0.8, ELSEWHERE)]})
    assert paths(zoo, "car", path="/1", limit=2) == ["1/new", "1/199"]

    (best,) = zoo.search("car", limit=1)
    mark_id = zoo.mark(best.frame_id, "car", BOX, right=False)
    keep(zoo, **{f"later{n}": [("car", 0.85, BOX)] for n in range(30)})
    assert pack(database, monkeypatch) == 1
    zoo.unmark(mark_id)  # The tally stays as it is, but the frame moves to the top of the list.
    assert paths(zoo, "car", limit=1) == ["1/new"]


def test_more_like_this_agrees_with_a_naive_evaluator(zoo, database):
    naive = Naive(generated.random_frames(random.Random(3), 400))
    generated.store(database, naive.frames)

    def ranked(frame):
        sure = [box for box in frame.objects if box[1] >= 0.3]
        by_name = {name: sorted((box[1] for box in sure if box[0] == name), reverse=True) for name in CLASSES}
        return {(name, n): value for name in CLASSES for n, value in enumerate(by_name[name][:3], 1)}

    for example in [frame for frame in naive.frames if ranked(frame)][:25]:
        weights = {(name, n): naive.rarity([name]) * sure / n for (name, n), sure in ranked(example).items()}

        def score_of(frame, example=example, weights=weights):
            total = sum(weights.get(key, 0) * sure for key, sure in ranked(frame).items())
            return total / sum(weights.values()) if total and frame is not example else None

        hits = zoo.search(like=example.path, at_s=(example.time_s or 0) + 0.5, limit=10)
        assert told(hits) == naive.hits(score_of)[:10]


def test_a_count_says_when_it_stopped_early(zoo, database, monkeypatch):
    """The video has three runs of 19 frames."""
    frames = [Shown("/a.mp4", n, CLASSES, [("car", 0.9 - n / 999, BOX)] * bool(n % 20)) for n in range(60)]
    generated.store(database, frames)
    assert invoke("search", "car", "--count").stdout == "3\n"
    assert invoke("search", "car", "--count", "--limit", 2).stdout == "2+\n"
    assert invoke("search", "dog", "--count", "--format", "csv").stdout.split() == ["hits,is_exact", "0,True"]
    monkeypatch.setattr(counting, "_MIN_FRAMES", 0)
    assert zoo.count_hits("car", up_to=3) == HitCount(1, False)


def test_more_like_a_frame_whose_objects_are_all_weak(zoo):
    keep(zoo, weak=[("car", 0.22, BOX)], alike=[("car", 0.15, BOX)], sure=[("car", 0.8, BOX)], other=["cat"])
    like = zoo.search("car", path="/weak", min_confidence=0.2)[0].frame_id
    assert paths(zoo, "", like=like) == ["sure", "alike"]
    assert paths(zoo, "", like=like, min_confidence=0.3) == ["sure"]
    assert zoo.count_hits(like=like) == HitCount(2, True)


def test_more_like_a_new_picture(shapes, photos, tmp_path):
    shapes.index(photos)
    made.scene("cross", seed=1).save(tmp_path / "new.png")
    (hit,) = shapes.search(like=tmp_path / "new.png")
    assert hit.path == str(photos / "cross.png")
    assert shapes.search(like=hit.frame_id) == []
    assert shapes.search("ring", like=tmp_path / "new.png") == []
    made.scene("nothing").save(photos / "cross.png")
    with pytest.raises(SightdbError, match="shows no object"):
        shapes.search(like=photos / "cross.png")


def test_two_dogs_are_no_dog_and_cat_and_an_object_counts_once(zoo):
    keep(
        zoo,
        dogs=["dog", ("dog", 0.8, ELSEWHERE)],
        both=["dog", ("cat", 0.8, ELSEWHERE)],
        one=["dog", "puppy"],
    )
    assert paths(zoo, "dog and cat") == ["both"]
    assert paths(zoo, "animal >= 2") == ["both", "dogs"]
    assert paths(zoo, "animal near dog") == []
    assert [len(hit.detections) for hit in zoo.search("/M/05")] == [2, 2, 1]
    assert (paths(zoo, "dog[only] = 1"), paths(zoo, "puppy")) == (["both", "one"], ["one"])


def test_not_holds_only_where_the_class_was_looked_for(zoo, database, caplog):
    generated.store(database, [Shown("/unasked", None, ["dog"], [("dog", 0.9, BOX)])])
    assert (paths(zoo, "not car"), "No frame has been swept for all of 'car'" in caplog.text) == ([], True)
    keep(zoo, clear=["dog"], busy=["dog", "car"], empty=[])
    assert (paths(zoo, "dog and not motor car"), paths(zoo, "not car")) == (["clear"], ["clear", "empty"])


def test_a_rare_object_ranks_higher(zoo):
    keep(zoo, **{f"n{n}": [("person", 0.4, BOX)] for n in range(20)})
    keep(zoo, person=[("person", 0.9, BOX), ("car", 0.6, BOX)], car=[("person", 0.6, BOX), ("car", 0.9, BOX)])
    assert paths(zoo, "person and car") == paths(zoo, "person or car", limit=2) == ["car", "person"]


def test_a_video_does_not_flood_the_page(zoo, database):
    frames = [Shown("/film", n, CLASSES, [("cat", 0.99, BOX)] * (n % 3 > 0)) for n in range(90)]
    generated.store(database, frames)
    keep(zoo, **{f"photo{n}": [("cat", 0.6, BOX)] for n in range(20)})
    spans = [(hit.start_s, hit.end_s) for hit in zoo.search("cat") if hit.path == "/film"]
    assert spans == [(1, 3), (4, 6)]


def test_pages_hold_still_while_rows_are_written(zoo, database):
    rng = random.Random(4)
    generated.store(database, generated.random_frames(rng, 100))
    whole = zoo.search("dog or car", limit=1000)
    first = zoo.search("dog or car", limit=10)
    keep(zoo, **{f"new{n}": [("car", 0.99, BOX)] for n in range(200)})
    assert (
        first
        + [hit for hit in zoo.search("dog or car", limit=1000, after=first.next) if "new" not in hit.path]
        == whole
    )
    for token in ("junk", first.next):
        with pytest.raises(SightdbError, match="not from this search"):
            zoo.search("cat", after=token)


@pytest.mark.parametrize(
    "name", ["and", "Sprenger's tulip", "=1+1", "<b>", 'a "b" (c)', "100%s", "near miss"]
)
def test_any_class_can_be_searched_for(library, database, name):
    made.register(database, "ring", "ring", names=[name, "dog"])
    generated.store(database, [Shown("/a", None, [name, "dog"], [(name, 0.9, BOX)])], [name, "dog"])
    quoted = '"' + name.replace('"', '""') + '"'
    for query in (name.upper(), f"{quoted} and not dog"):
        assert library.search(query)[0].detections[0].class_name == name


def test_plurals_and_everyday_synonyms_reach_their_class(library, database):
    names = [
        "Person",
        "bicycle",
        "tvmonitor",
        "diningtable",
        "aeroplane",
        "gizmo box",
        "glass",
        "cars",
        "car",
    ]
    made.register(database, *["ring"] * len(names), names=names)
    generated.store(database, [Shown(f"/{name}", None, names, [(name, 0.9, BOX)]) for name in names], names)
    with database.transaction() as connection:
        entities.merge(connection, [("/m/0film", "name", "Automobiles")])
    library.link_class("glass", "/m/0film")
    reached = {
        "people": "Person", "bikes": "bicycle", "TV": "tvmonitor", "Dining Tables": "diningtable",
        "airplane": "aeroplane", "gizmo boxes": "gizmo box", "cars": "cars", "automobiles": "car",
    }  # fmt: skip
    assert {query: paths(library, query) for query in reached} == {q: [name] for q, name in reached.items()}
    for query in ("glasses", "bikes[only]"):
        with pytest.raises(QueryError, match="there is no class"):
            library.search(query)


def test_namesakes_are_offered(zoo, database, caplog):
    keep(zoo, cat=["cat"], car=["car"])
    with database.transaction() as connection:
        entities.merge(connection, [(mid, "name", "Jaguar") for mid in ("/m/0cat", "/m/0car")])
        catalog.link(connection, 2, "/m/0cat")
    assert paths(zoo, "jaguar") == ["cat"]
    assert "named 'jaguar': /m/0car, /m/0cat. Only /m/0cat" in caplog.text
    zoo.link_class("car", "/m/0car")
    with pytest.raises(QueryError, match="2 entities are named 'jaguar': /m/0car, /m/0cat; search for one"):
        zoo.search("jaguar")


@pytest.mark.parametrize(
    ("query", "position", "cause"),
    [
        ("dog and persn", 8, "did you mean 'person'"),
        ("dog and", 7, "ends where it needs a name"),
        ("(dog or cat", 11, r"needs .*`\)`"),
        ("dog not cat", 4, "expected .*`and`"),
        ('dog and "cat', 8, "not closed"),
        ("dog > 0.8", 6, r"dog\[confidence > 0.8\]"),
        ("dog >= 0", 7, "always"),
        ("dog[size > 20]", 11, "from 0% to 100%"),
        ("dog[colour > 1]", 4, "confidence > 0.8"),
        ("/m/0none", 0, "no class is linked"),
        ("", 0, "ends where"),
        ("dog or " * 10**6, 2000, "at most 2,000 characters"),
        ("(" * 900 + "dog" + ")" * 900, 20, "at most 20 deep"),
        (" or ".join(["dog"] * 51), 350, "at most 50 names"),
    ],
    ids=range(14),
)
def test_errors_point_at_their_place(zoo, query, position, cause):
    with pytest.raises(QueryError, match=cause) as error:
        zoo.search(query)
    assert error.value.position == position


def test_queries_at_the_limits_are_answered(zoo):
    keep(zoo, a=["dog"])
    nested = "dog"
    for depth in range(20):
        nested = f"(cat or {nested})" if depth % 2 else f"(not car and {nested})"
    assert [paths(zoo, text) for text in (nested, "not " * 498 + "dog", " and ".join(["dog"] * 50))] == [
        ["a"]
    ] * 3


WORDS = [
    "dog",
    "and",
    "not",
    "or",
    "(",
    ")",
    "[",
    "]",
    '"',
    "'",
    ">=",
    "2",
    "near",
    "size",
    "5%",
    ",",
    "\0",
    "\udce9",
]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(WORDS), max_size=8).map(" ".join) | st.text())
def test_any_text_is_answered_or_pointed_at(zoo, query):
    try:
        outcome = zoo.search(query) == []
    except QueryError as error:
        outcome = 0 <= error.position <= len(query)
    assert outcome
