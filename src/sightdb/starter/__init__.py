"""The starter pack: the twenty classes of PASCAL VOC2007. `python -m sightdb.starter VOC` trains it again."""

from pathlib import Path

STARTER_PACK = Path(__file__).with_name("voc2007.pack")
