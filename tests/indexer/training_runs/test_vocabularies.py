"""Whole vocabularies are registered once, under steady names, and never label people."""

from pathlib import Path

import numpy as np
import pytest

from sightdb import STARTER_PACK, NewClass, SightdbError, UnreadableFileError, engine_registry
from sightdb.detect.calibration import CALIBRATION
from sightdb.detect.neural import vocabulary
from sightdb.indexer.engines.interface import TrainedBatch
from sightdb.indexer.engines.neural import checkpoints
from sightdb.indexer.training_runs.held_out import new_model
from sightdb.store.catalog import withholding
from sightdb.store.catalog.registry import Checkpoint
from tests import made
from tests.cli.test_cli import invoke
from tests.indexer.engines.test_interface import ColourEngine, Colours

CHECKPOINT = Checkpoint("toy", None, "0123456789", 3)
DEBIAN_WORDNET = Path("/usr/share/wordnet")
NOUNS = """\
  14 WordNet 3.0 Copyright 2006 by Princeton University.
00000001 03 n 01 entity 0 000 | that which exists
00000002 05 n 01 wading_bird 0 001 @ 00000001 n 0000 | a long-legged bird
02012849 05 n 02 crane 0 Grus 0 002 @ 00000002 n 0000 @ 00000001 n 0000 | a large wading bird
00000004 18 n 02 Crane 0 Stephen_Crane 0 001 @i 00000001 n 0000 | a writer
00000005 06 n 01 crane 0 002 @ 00000001 n 0000 + 00000009 v 0101 | lifts heavy things
00000006 18 n 01 dog 0 002 @ 00000001 n 0000 ;u 00000007 n 0000 | a dull man
00000007 10 n 01 slang 0 001 @ 00000001 n 0000 | informal language
00000009 18 n 01 Parks 0 001 @i 00000001 n 0000 | an activist
00000008 05 n 01 beagle 0 001 @ 02084071 n 0000 | a hound
02084071 05 n 02 dog 0 domestic_dog 0 001 @ 00000001 n 0000 | it barks
"""
INDEX = """\
beagle n 1 1 @ 1 0 00000008
crane n 3 1 @ 3 0 00000004 00000005 02012849
dog n 2 1 @ 2 1 02084071 00000006
entity n 1 0 1 1 00000001
grus n 1 1 @ 1 0 02012849
parks n 1 1 @ 1 0 00000009
slang n 1 1 @ 1 0 00000007
wading_bird n 1 1 @ 1 0 00000002
"""


class WordEngine(ColourEngine):
    """Remembers what it was asked to learn, and can be stopped after some classes."""

    learns_from_words, batch_size, stop_after = True, 1000, None

    @classmethod
    def for_recipe(cls, recipe):
        return cls(CHECKPOINT)

    def train(self, database, sets, recipe, workers, progress):
        shared = Colours(np.zeros((1, 3))), np.array((-50, 5, -3, 1), CALIBRATION), recipe, "chosen"
        for first in range(0, len(sets), self.batch_size):
            if first == self.stop_after:
                raise KeyboardInterrupt
            batch = sets[first : first + self.batch_size]
            self.learned.update((part.classes[0].name, part.classes[0]) for part in batch)
            yield TrainedBatch(
                [new_model(one, one.classes[0], *shared, np.empty(0), []) for one in batch], {}, []
            )


@pytest.fixture
def learned(monkeypatch):
    """The examples that the engine for words has been given, by class name."""
    monkeypatch.setitem(engine_registry.ENGINES, "neural", f"{__name__}:WordEngine")
    monkeypatch.setattr(checkpoints, "identify", lambda name: CHECKPOINT)
    monkeypatch.setattr(WordEngine, "learned", {}, raising=False)
    return WordEngine.learned


@pytest.fixture
def wordnet(tmp_path):
    folder = tmp_path / "dict"
    folder.mkdir()
    (folder / "data.noun").write_text(NOUNS, newline="\r\n")
    (folder / "index.noun").write_text(INDEX)
    return folder


def test_wordnet_s_nouns_become_entities(library, wordnet):
    assert (
        len({library.load_entities(path) for path in (wordnet, wordnet.parent, wordnet / "data.noun")}) == 1
    )
    crane = library.entity("N02012849")
    assert (crane.mid, crane.name, crane.aliases) == ("/wn/n02012849", "crane", ["Grus"])
    assert (crane.description, crane.notable_type) == ("a large wading bird", "wading bird")
    assert (crane.types, crane.parents) == (["homonym", "noun.animal"], ["/wn/n00000001", "/wn/n00000002"])
    assert library.entity("Stephen Crane").parents == ["/wn/n00000001"]
    assert library.entity("/wn/n00000006").types == ["homonym", "noun.person", "usage.slang"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("data.noun", NOUNS.replace("3.0", "3.1"), "this is WordNet 3.1"),
        ("data.noun", NOUNS[:-20], "line 11 is not a noun"),
        ("data.noun", NOUNS[: NOUNS.rindex("02084071")], "cut short"),
        ("index.noun", INDEX.replace("beagle", "eagle"), "does not list 'beagle'"),
        ("index.noun", None, "No such file"),
    ],
    ids=range(5),
)
def test_a_damaged_wordnet_changes_nothing(library, wordnet, name, text, cause):
    (wordnet / name).unlink()
    if text:
        (wordnet / name).write_text(text)
    with pytest.raises(UnreadableFileError, match=f"{name}: .*{cause}"):
        library.load_entities(wordnet)
    assert library.sql("select count(*) from entities").rows == [(0,)]


@pytest.mark.parametrize("stop_after", [None, 1, 4, 8])
def test_one_namesake_gets_the_bare_name_wherever_a_run_stops(
    library, wordnet, learned, tmp_path, monkeypatch, caplog, stop_after
):
    (tmp_path / "names.csv").write_text("/m/01,Dog\n/m/02,Beagle\n")
    library.load_entities(tmp_path / "names.csv")
    library.load_entities(wordnet)
    if stop_after:
        with monkeypatch.context() as patch:
            patch.setattr(WordEngine, "batch_size", 1)
            patch.setattr(WordEngine, "stop_after", stop_after)
            with pytest.raises(KeyboardInterrupt):
                library.add_entities()
    library.add_entities()
    assert {name: (examples.words, examples.withheld) for name, examples in learned.items()} == {
        "Beagle": (["beagle"], None),
        "beagle (/wn/n00000008)": (["beagle"], None),
        "crane": (["crane"], None),
        "crane (/wn/n02012849)": (["crane, wading bird", "grus"], None),
        "Crane (/wn/n00000004)": (["crane, entity", "stephen crane"], "never"),
        "dog": (["dog", "domestic dog"], None),
        "Dog (/m/01)": (["dog"], None),
        "dog (/wn/n00000006)": (["dog, entity"], "never"),
        "entity": (["entity"], "not on people"),
        "Parks (/wn/n00000009)": (["parks"], "never"),
        "slang": (["slang"], "not on people"),
        "wading bird": (["wading bird"], None),
    }
    caplog.clear()
    assert [len(library.search(name)) for name in ("dog", "beagles", "n02012849")] == [0, 0, 0]
    assert "entities are named" not in caplog.text


def test_an_imagenet_id_is_an_id_only_where_one_is_expected(library, wordnet, learned, tmp_path):
    library.load_entities(wordnet)
    (tmp_path / "synsets.txt").write_text("n02012849\nn02084071\n")
    library.add_classes(tmp_path / "synsets.txt")
    library.add_classes(NewClass("n00000008"))
    assert {name: (examples.mid, examples.words[0]) for name, examples in learned.items()} == {
        "crane": ("/wn/n02012849", "crane, wading bird"),
        "dog": ("/wn/n02084071", "dog"),
        "n00000008": (None, "n00000008"),
    }


def test_the_vocabulary_takes_over_only_untouched_starter_classes(library, database, learned, photos):
    library.import_classes(STARTER_PACK)
    made.register(
        database, "ring", "ring", "ring", "ring", names=["cat", "Lorry", "Rex", "kite"], replace=True
    )
    library.link_class("Rex", vocabulary.entries()[vocabulary.find("parrot")].ids[0])
    library.link_class("kite", "/m/01cjsf")
    library.set_classes("sheep", prior=0.5)
    library.index(photos, classes="Rex")
    library.mark(library.search("Rex")[0].frame_id, "motorbike", made.BOX, right=True)

    result = invoke("class", "add", "--vocabulary", "everyday")
    assert "0 never fire, and 12 fire only where no person is seen" in result.stderr
    classes = {info.name: (info.engine, info.version) for info in library.classes()}
    assert len(classes) == len(vocabulary.entries()) + 2
    assert {classes[name] for name in ("dog", "aeroplane", "tvmonitor", "diningtable")} == {("neural", 2)}
    assert {classes[name][0] for name in ("cat", "sheep", "motorbike", "Lorry", "Rex", "kite")} == {"dpm"}
    assert {"parrot", "kite (/m/02zt3)"} <= classes.keys() - {"airplane", "motorcycle", "truck"} == {*classes}
    assert learned["aeroplane"].words == ["airplane", "aeroplane", "plane"]
    assert library.entity("puppy").parents == ["/m/0bt9lr"]
    assert library.add_vocabulary().classes == []


def test_the_vocabulary_resumes_in_a_new_store_and_travels_as_a_pack(library, learned, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(WordEngine, "stop_after", 1000)
        with pytest.raises(KeyboardInterrupt):
            library.add_vocabulary()
    assert len(library.add_vocabulary().classes) == len(vocabulary.entries()) - 1000
    assert {(info.name, info.mid, info.version) for info in library.classes()} == {
        (entry.name, entry.ids[0], 1) for entry in vocabulary.entries()
    }
    library.export_classes(tmp_path / "some.pack", ["group photo", "lamb"])
    imported = library.import_classes(tmp_path / "some.pack", replace=True)
    assert [info.mid.split("/")[1] for info in imported] == ["everyday", "wn"]
    with pytest.raises(SightdbError, match="no vocabulary 'rare'"):
        library.add_vocabulary("rare")


def test_the_first_sweep_with_only_starter_classes_mentions_the_vocabulary(library, photos, caplog):
    with caplog.at_level("INFO"):
        for _ in range(2):
            library.index(photos / "ring.png", classes="bus")
    assert caplog.text.count("--vocabulary everyday") == 1


def test_a_long_list_withholds_names_but_a_class_added_alone_is_the_user_s(library, learned):
    names = ["Obesity", "Gorilla", *(f"widget {number}" for number in range(998))]
    report = library.add_classes([*map(NewClass, names)])
    assert report.withheld == {"Obesity": "never", "Gorilla": "not on people"}
    assert library.add_classes(NewClass("gorilla"), replace=True).withheld == {}
    assert learned["gorilla"].withheld is None


@pytest.mark.parametrize(
    ("outcome", "names"),
    [
        ("never", "Fetish model, Plus-size model, Jews, Asian, Old man, Nun (/m/05f20), PRIDE_PARADE, Thigh"),
        (
            "not on people",
            "Maltese dog, cock, ass, hog, Howler monkey, Gypsy moth, Kippah, Black, Chinese food",
        ),
        (
            None,
            "woman, guinea pig, french fries, Cocker spaniel, Essex skipper, Titanium, Black cat, Snowman",
        ),
    ],
)
def test_names_are_withheld_by_whole_words(outcome, names):
    assert dict.fromkeys(names.split(", "), outcome) == {
        name: withholding.withheld_by_name(name) for name in names.split(", ")
    }


@pytest.mark.skipif(not DEBIAN_WORDNET.is_dir(), reason="needs Debian's wordnet-base")
def test_the_real_wordnet(library, database):
    library.load_entities(DEBIAN_WORDNET)
    nouns = library.sql("select name, mid, 'noun.person' = any(types) from entities").rows
    with database.transaction() as connection:
        outcomes = withholding.withheld(connection, [(name, mid) for name, mid, _ in nouns])
    by_name = {}
    for (name, mid, is_person), outcome in zip(nouns, outcomes, strict=True):
        by_name.setdefault(name, set()).add(outcome)
        assert outcome == "never" or not is_person or vocabulary.find(name, mid) is not None
    for name in ("Shiism", "tuberculosis", "fatness", "poverty", "idiocy", "fellatio", "Swahili", "Slav"):
        assert by_name[name] == {"never"}, name
    for name in ("laziness", "Nigeria", "patas", "razorback", "surplice", "tramp"):
        assert None not in by_name[name], name
    for name in ("macaw", "pole vault", "espresso maker", "bride"):
        assert None in by_name[name], name
    listed = {mid for entry in vocabulary.entries() for mid in entry.ids if mid.startswith("/wn/")}
    assert listed <= {mid for _, mid, _ in nouns}
