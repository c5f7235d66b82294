"""Each engine, and `auto`, trained on one split of a small dataset and measured on another."""

import time

from benchmarks.inputs import parser, scratch_library
from sightdb import Recipe


def main() -> None:
    options = parser(__doc__, models=False)
    options.add_argument("--training-split", default="train")
    options.add_argument("--engines", nargs="+", choices=Recipe.ENGINES, default=Recipe.ENGINES)
    arguments = options.parse_args()
    for engine in arguments.engines:
        with scratch_library() as library:
            start = time.perf_counter()
            report = library.train(
                arguments.dataset, split=arguments.training_split, recipe=Recipe(engine=engine)
            )
            seconds, result = time.perf_counter() - start, library.evaluate(arguments.dataset, split="test")
            print(f"{engine}: mAP {result.map:.3f}, after {seconds:.0f} s of training")
            for info in library.classes():
                print(
                    f"  {info.name}: {info.engine}, AP {info.ap or 0:.3f}", report.choices.get(info.name, "")
                )


if __name__ == "__main__":
    main()
