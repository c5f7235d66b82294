"""The everyday vocabulary is a tree of distinct names that covers VOC and COCO."""

import pytest

from sightdb.detect.neural.vocabulary import entries, find, squash
from sightdb.starter.__main__ import MIDS

COCO = """person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant,
stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe, backpack,
umbrella, handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite, baseball bat, baseball glove,
skateboard, surfboard, tennis racket, bottle, wine glass, cup, fork, knife, spoon, bowl, banana, apple,
sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake, chair, couch, potted plant, bed,
dining table, toilet, tv, laptop, computer mouse, remote, keyboard, cell phone, microwave, oven, toaster,
sink, refrigerator, book, clock, vase, scissors, teddy bear, hair drier, toothbrush"""


def test_each_name_and_id_belongs_to_one_entry():
    names = [squash(name) for entry in entries() for name in (entry.name, *entry.aliases)]
    ids = [mid for entry in entries() for mid in entry.ids]
    assert len(entries()) > 1000
    assert len(set(names)) == len(names)
    assert len(set(ids)) == len(ids)


def test_a_slice_holds_exactly_the_descendants():
    members = [{index} for index in range(len(entries()))]
    for index, entry in reversed(list(enumerate(entries()))):
        assert members[index] == set(range(index, entry.end))
        if entry.parent is not None:
            assert entries()[entry.parent].role == entry.role
            members[entry.parent] |= members[index]
    assert find("girl") in members[find("person")] - members[find("animal")]


def test_the_names_of_voc_and_coco_resolve():
    assert len({find(name) for name in COCO.split(",")} - {None}) == 80
    for name, mid in MIDS.items():
        assert entries()[find(name)].ids[0] == mid


@pytest.mark.parametrize(
    ("name", "mid", "expected"),
    [
        ("Dining_Table", None, "dining table"),
        ("Rex", "/m/0bt9lr", "dog"),
        ("domestic dog", "/wn/n02084071", "dog"),
        ("dog", "/wn/n10023039", None),
        ("Kite", "/m/01cjsf", None),
        ("group photo", "/m/0123", "group photo"),
        ("group photo", "/wn/n00000001", None),
        ("gizmo", None, None),
    ],
)
def test_an_id_tells_namesakes_apart(name, mid, expected):
    assert find(name, mid) == (expected and [entry.name for entry in entries()].index(expected))
