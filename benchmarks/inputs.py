"""The arguments that the benchmarks share: a VOC dataset and a folder of voc-release5 models."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import sightdb


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("dataset", type=Path, help="a VOC folder with a test split")
    arguments.add_argument("models", type=Path, nargs="+", help="voc-release5 .mat files")
    return arguments


@contextmanager
def scratch_library(models: list[Path]) -> Iterator[sightdb.Library]:
    """A store of these classes that is thrown away afterwards."""
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as home,
        sightdb.Library(home, database_url="") as library,
    ):
        library.import_classes(models)
        yield library
