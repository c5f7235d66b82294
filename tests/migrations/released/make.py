"""Makes the fixtures in this folder. It must run on the released code, commit 7c358c3, with its neural extra:

    cd CHECKOUT_OF_THE_RELEASE && PYTHONPATH=src:. python THIS_FILE

All pictures are drawn here. `views.json` holds what each of the release's views showed.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import sightdb
from tests import made

HERE = Path(__file__).parent
MEDIA = Path("/tmp/released/media")
VIEWS = """
    detections frames frame_classes files sweeps classes class_ap training_runs taxonomy sharing marks
    entities
"""


def draw_media():
    (MEDIA / "listed").mkdir(parents=True)
    for name, shape in {"ring": "ring", "cross": "cross", "gone": "nothing"}.items():
        made.scene(shape, noise=0).save(MEDIA / f"{name}.jpg", quality=90)
    made.scene("ring", (20, 20, 100, 100), noise=0).save(MEDIA / "listed" / "titled.png")
    made.film(MEDIA / "clip.mp4", ("ring", 0.6), ("cross", 0.6))
    (MEDIA / "broken.jpg").write_text("text")
    (MEDIA / "list.csv").write_text("path,title\nlisted/titled.png,A ring\n")


def fill(library, scratch):
    (scratch / "names.csv").write_text("/m/01,Shape\n/m/02,Ring\n")
    (scratch / "tree.json").write_text('{"LabelName": "/m/01", "Subcategory": [{"LabelName": "/m/02"}]}')
    for name in ("names.csv", "tree.json"):
        library.load_entities(scratch / name)
    dataset = made.box_table(MEDIA.parent / "shapes", {"ring": 5, "cross": 5})
    library.train(dataset, recipe=sightdb.Recipe(parts=2, prior=1))
    library.train_forest(dataset, recipe=sightdb.ForestRecipe(trees=1))
    library.add_classes(sightdb.NewClass("circle"))

    library.index(MEDIA, sampling=sightdb.Sampling(0.4))
    library.index(MEDIA / "list.csv", collection="listed", settings=sightdb.Settings(max_pixels=20_000))
    library.index(MEDIA / "cross.jpg", classes="ring", min_confidence=0.002)
    for name, path, right in [("ring", "ring.jpg", False), ("cross", "clip.mp4", True)]:
        hit = library.search(name, path=MEDIA / path)[0]
        library.mark(hit.frame_id, name, hit.detections[0].box, right=right)
    (MEDIA / "gone.jpg").unlink()
    with library._database.transaction() as connection:
        sightdb.store.files.mark_missing(connection, [os.fspath(MEDIA / "gone.jpg")])


def main():
    shutil.rmtree(MEDIA.parent, ignore_errors=True)
    draw_media()
    with tempfile.TemporaryDirectory() as scratch, sightdb.Library(Path(scratch, "home"), "") as library:
        fill(library, Path(scratch))
        library.backup(HERE / "backup.zip")
        library.export_classes(HERE / "classes.pack", examples=True)
        views = {}
        for view in VIEWS.split():
            views[view] = [row for (row,) in library.sql(f"select to_jsonb(v) from {view} v").rows]
    (HERE / "views.json").write_text(json.dumps(views))
    shutil.copytree(MEDIA, HERE / "media", dirs_exist_ok=True)


if __name__ == "__main__":
    main()
