"""A default sweep of the test photos with the starter pack: how often its rows are right, and their mAP."""

from benchmarks.inputs import parser, photos, scratch_library
from benchmarks.stored_rows import ap, mean_ap, print_box_reliability, stored_rankings


def main() -> None:
    pictures = photos(parser(__doc__, models=False).parse_args().dataset)
    with scratch_library() as library:
        report = library.index([entry.path for entry in pictures])
        rankings = stored_rankings(library, pictures)
    print(", ".join(f"{name} {ap(ranking):.3f}" for name, ranking in rankings.items()))
    fewest = min(len(ranking.matches) for ranking in rankings.values())
    rows = report.detections / len(pictures)
    print(f"{rows:.0f} rows a photo, {fewest}+ a class; mAP {mean_ap(rankings):.4f}")
    print_box_reliability(rankings)


if __name__ == "__main__":
    main()
