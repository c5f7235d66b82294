"""The text encoder's prompts, and the words by which windows are ranked as objects."""

PROMPT = "a photo of a {}"
_PHRASE_PROMPT, _MAX_PROMPTED_WORDS = "a photo of {}", 5

_THINGS = """
    person, child, face, hand, foot, hair, eye, clothing, hat, shoe, glasses, bag, jewellery, helmet, glove,
    animal, mammal, pet, farm animal, wild animal, bird, fish, insect, reptile, shell, plant, tree, flower,
    leaf, mushroom, fruit, vegetable, food, cake, bread, meat, drink, cup, plate, bowl, cutlery, pot,
    container, box, jar, furniture, seat, table, bed, shelf, cabinet, lamp, curtain, pillow, rug, mirror,
    sink, appliance, clock, screen, computer, phone, keyboard, camera, machine, tool, weapon,
    musical instrument, toy, doll, game piece, ball, sports equipment, vehicle, wheel, aircraft, watercraft,
    truck, building, door, window, tower, bridge, fence, stairs, pole, sign, traffic light, flag, umbrella,
    tent, statue, rock, book, paper, picture, poster, logo, text, symbol, icon, button, coin, pen, key,
    candle, cell, object
"""
THINGS = [thing.strip() for thing in _THINGS.split(",")]
"""Broad kinds of object. A window that suits none of them is not kept."""


def prompted(phrase: str) -> str:
    """Return the text that is embedded for a phrase. A sentence does better without a prompt."""
    return _PHRASE_PROMPT.format(phrase) if len(phrase.split()) <= _MAX_PROMPTED_WORDS else phrase
