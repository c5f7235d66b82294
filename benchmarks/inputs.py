"""The arguments that the benchmarks share: a VOC dataset and voc-release5 models."""

import argparse
from pathlib import Path


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("dataset", type=Path, help="a VOC folder with a test split")
    arguments.add_argument("models", type=Path, nargs="+", help="voc-release5 .mat files")
    return arguments
