"""Each benchmark runs once on tiny input and prints its last figure, so that none rots.

Those runs take minutes, so they have a target of their own: `make test-benchmarks`.
"""

import importlib
import importlib.util
import json
import re
import sys
from pathlib import Path

import pytest
from PIL import Image, ImageDraw

from benchmarks import inputs
from sightdb import ForestRecipe, Library, SightdbError
from sightdb.indexer.engines.neural import checkpoints
from tests import generated, made
from tests.cli.test_cli import invoke
from tests.skips import skip_even_in_ci
from tests.store import test_embeddings as embeddings

PERSON, CAR = (22, 14, 78, 150), (110, 48, 190, 128)
PEERS = {"identities": "trackers", "raccoons": "dlib", "shortlist": "faiss", "--faiss": "faiss"}
FIGURE = r"\d[\d,.]*"
RUNS = {
    "bootstrap {voc} --pictures 2": rf"\(mean\) +{FIGURE} -> {FIGURE}",
    "bulk {voc} --classes 3 --triples 100": rf"100 triples: {FIGURE} s",
    "captions {embedded} {captions}": r"(search.* right for 1.000.*\n){2}float32 SigLIP: .* right for 1.000",
    "commands {longer_voc} {names} {walk} {voc} --photos 2 --runs 1": rf"restore +{FIGURE}",
    "confidence {voc}": rf"0.8 to 1.0: .* recall {FIGURE}%",
    "few_examples {raccoons} --engines dpm": rf"dpm: mAP {FIGURE}",
    "fine_names {samples}": rf"first label is right for {FIGURE}",
    "first_screen {clip} --thumbnails 1": rf"{FIGURE} s uncached\n.* converted: {FIGURE} CPU s",
    "footprint true": rf"{FIGURE} CPU s",
    "free_text {blended} {captions} {colours} --queries 2": rf"new photo .* recall {FIGURE}",
    "free_text {blended} {captions} {colours} --queries 2 --faiss": rf"Faiss IVF.* recall {FIGURE}",
    "hough {voc} {with_forest} accuracy --photos 1": rf"hough, neither +mAP {FIGURE}",
    "hough {voc} {new} growth --photos 1": rf"2 classes: .* {FIGURE} with the taxonomy",
    "identities {segmented} {clip} --detector simulated --seeds 1 2 --seconds 3": r"sightdb: IDF1 [01]\.\d",
    "kept_map {voc} {tmp_path} --photos 1 --search sketch": rf"sketch: mAP {FIGURE} \({FIGURE}%\)",
    "large_store {voc} {new} --classes 22 --one-example": "22 classes, 22 of them distinct",
    "neural_accuracy {voc} --photos 1 --five-boxes": rf"From five boxes: mAP {FIGURE}",
    "neural_runtime detector {voc} --photos 2": rf"float32: mAP {FIGURE}",
    "neural_speed {voc} new-class --photos 1": rf"red car: class add {FIGURE} s",
    "neural_speed {voc} photo {real} --photos 2": rf"2 classes: {FIGURE} CPU s",
    "one_worker {voc} {model} --photos 1": rf"index: .* so B/{FIGURE}",
    "pages {made_up} --searches 6": r"20 clients: .* 0 errors",
    "quantisation {voc} {model}": rf"float +mAP {FIGURE}",
    "queries {made_up} --queries 3 --plain --cpu": rf"stopped at first: {FIGURE} s",
    "raccoons {raccoons} --c 1": rf"dlib .* AP {FIGURE}",
    "refining {voc} dpm --photos 2": rf"The starter pack: mAP {FIGURE} before, {FIGURE} after",
    "sampling cost {clip} --seconds 0.2": rf"keyframes: .* with scoring {FIGURE} times",
    "sampling crossings {segmented} {clip} --seeds 1 3 --seconds 2 --objects 1": r"2 objects 100.0% in 1",
    "sampling empty {photo} --seconds 0.4": r"motion: 1 frames",
    "sampling memory {clip} --seconds 5": rf"{FIGURE} MB in all",
    "sampling times {clip}": r"shots: 1 frames, at 0.0",
    "shortlist {voc} {large} --photos 1 --templates 1": rf"Flat .* recall {FIGURE}",
    "speed {voc} --photos 1": r"sure of: \{'exact': \d",
    "standing_alone {voc} {large} --photos 1": r"[1-9]\d* rows are the same in all three: True",
    "sweeps files --files 10": rf"restore: {FIGURE} s",
    "sweeps photos {voc} --photos 2": rf"A photo takes {FIGURE} rows",
    "sweeps video {clip} --seconds 1": rf"{FIGURE}x real time",
    "thumbnails {voc} --photos 1": rf"--min-pixels 129600: mAP {FIGURE}",
    "tracks long {segmented} --minutes 0.05": "the same after resuming: True",
    "tracks video {walk} person --draw {sheet}": "1 tracks, .* from 1 frames",
    "upkeep {voc} {large} additions --additions 1": rf"After 1 additions .* {FIGURE} CPU s",
    "upkeep {voc} {large} commands": rf"{FIGURE} CPU s in an empty store",
    "upkeep {voc} {large} sweep --photos 1": rf"index, 1 photos: {FIGURE} s",
    "writes {made_up} --detections 1": rf"remove {FIGURE} s",
}
"""For each command line, what it must print. A word in braces is the fixture so named."""
SMALLER = {
    "neural_speed": {"FRAMES": 2, "_BATCH": 2},
    "shortlist": {"INDEXES": [(2, "Flat", "")]},
    "tracks": {"_BUSY_S": 2, "_LOOP_S": 3},
}
"""Constants that no option sets."""


def run(name, *arguments):
    """Run a benchmark in this process, and with it the commands that it only times."""

    def run_command(*command):
        result = invoke(*command)
        assert result.exit_code == 0, result.output

    with pytest.MonkeyPatch.context() as patch:
        for variable in ("SIGHTDB_HOME", "SIGHTDB_DATABASE_URL", "OMP_NUM_THREADS"):
            patch.setenv(variable, "")  # Benchmarks set these, and this undoes it.
        patch.setattr(inputs, "run_command", run_command)
        patch.setattr(sys, "argv", [name, *map(str, arguments)])
        importlib.import_module(f"benchmarks.{name}").main()


def require_detector(with_oracle):
    try:
        checkpoints.locate(checkpoints.OWL_VIT)
    except SightdbError as error:
        pytest.skip(str(error))
    if with_oracle:
        pytest.importorskip("transformers", reason="needs the oracle extra")


def street(seed):
    """Draw a silhouette that the starter pack takes for a person, and a ring that stands for a car."""
    picture = made.scene("ring", CAR, seed=seed)
    pen = ImageDraw.Draw(picture)
    pen.ellipse((41, 14, 59, 36), "black")
    pen.rounded_rectangle((28, 37, 72, 92), 12, "black")
    pen.polygon([(34, 88), (66, 88), (68, 150), (56, 150), (50, 105), (44, 150), (32, 150)], "black")
    return picture


def streets(folder, count):
    """Write a VOC dataset, whose first three test photos are also its training photos."""
    labels = "nothing", [("person", PERSON, 0), ("car", CAR, 0)]
    made.voc_dataset(folder, {f"{number:02}": labels for number in range(count)})
    for number in range(count):
        street(number).save(folder / "JPEGImages" / f"{number:02}.jpg")
    (folder / "ImageSets/Main/trainval.txt").write_text("00\n01\n02")
    return folder


@pytest.fixture(scope="module")
def voc(tmp_path_factory):
    return streets(tmp_path_factory.mktemp("voc"), 4)


@pytest.fixture
def longer_voc(tmp_path):
    return streets(tmp_path / "voc", 28)


@pytest.fixture(scope="module")
def large(voc, tmp_path_factory):
    run("large_store", voc, home := tmp_path_factory.mktemp("large"), "--classes", 30)
    return home


@pytest.fixture(scope="module")
def made_up(tmp_path_factory):
    run("made_up_store", home := tmp_path_factory.mktemp("made-up"), "--frames", 200)
    return home


@pytest.fixture
def colours(tmp_path):
    (folder := tmp_path / "colours").mkdir()
    for colour in embeddings.COLOURS:
        Image.new("RGB", (32, 32), colour).save(folder / f"{colour}.png")
    return folder


@pytest.fixture
def real(voc, names, tmp_path):
    run("real_store", voc, home := tmp_path / "real", names, "--photos", 1)
    return home


@pytest.fixture
def samples(tmp_path):
    (folder := tmp_path / "samples").mkdir()
    street(0).save(folder / "n00007846_person.JPEG")
    return folder


@pytest.fixture
def captions(tmp_path):
    images = [{"id": colour, "file_name": f"{colour}.png"} for colour in embeddings.COLOURS]
    written = [{"image_id": colour, "caption": f"all {colour}"} for colour in embeddings.COLOURS]
    (path := tmp_path / "captions.json").write_text(json.dumps({"images": images, "annotations": written}))
    return path


@pytest.fixture
def embedded(colours, tmp_path, monkeypatch):
    """A store with a pretend model's views of the colours."""
    embeddings.use_pretend_model(monkeypatch)
    with Library(home := tmp_path / "embedded", "") as library:
        generated.register(library._database)
        for photo in colours.iterdir():
            generated.store(library._database, [generated.Shown(str(photo), None, ["dog"], [])])
            with library._database.transaction() as connection:
                views = embeddings.as_views([embeddings.meaning(photo.stem)])
                embeddings.write_views(connection, str(photo), views)
    return home


@pytest.fixture
def blended(embedded, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.made_up_store.CLASSES", 10)
    run("made_up_views", embedded, home := tmp_path / "blended", "--frames", 200)
    return home


@pytest.fixture
def with_forest(large, voc):
    with Library(large, "") as library:
        library.train_forest(voc, recipe=ForestRecipe(trees=1))
    return large


@pytest.fixture
def new(tmp_path):
    return tmp_path / "new"


@pytest.fixture
def names(tmp_path):
    (path := tmp_path / "names.csv").write_text("/m/0bt9lr,Dog\n/m/09ddx,Duck\n")
    return path


@pytest.fixture
def model(tmp_path):
    return made.save_model(tmp_path / "car.mat", "ring", **{"class": "car"})


@pytest.fixture
def clip(tmp_path):
    return made.film(tmp_path / "clip.mp4", ("ring", 1))


@pytest.fixture
def walk(tmp_path):
    return made.video(tmp_path / "walk.mp4", [(0, street(0)), (0.2, street(0))])


@pytest.fixture
def sheet(tmp_path):
    return tmp_path / "sheet.png"


@pytest.fixture
def segmented(tmp_path):
    """A VOC folder with a car to cut out, and a photo with nothing in it."""
    made.voc_dataset(folder := tmp_path / "voc", {"car": ("ring", [("car", CAR, 0)]), "road": ("cross", [])})
    (folder / "SegmentationObject").mkdir()
    (mask := Image.new("L", made.SIZE)).paste(1, CAR)
    for name in ("car", "road"):
        mask.save(folder / "SegmentationObject" / f"{name}.png")
    return folder


@pytest.fixture
def photo(voc):
    return voc / "JPEGImages" / "00.jpg"


@pytest.fixture
def raccoons(tmp_path):
    for name in ("images", "data"):
        (tmp_path / "raccoons" / name).mkdir(parents=True)
    for split, seeds in (("train", range(3)), ("test", [3])):
        rows = ["filename,class,xmin,ymin,xmax,ymax"]
        for seed in seeds:
            made.scene("ring", (50, 30, 150, 130), seed=seed).save(tmp_path / f"raccoons/images/{seed}.png")
            rows.append(f"{seed}.png,raccoon,50,30,150,130")
        (tmp_path / f"raccoons/data/{split}_labels.csv").write_text("\n".join(rows))
    return tmp_path / "raccoons"


@pytest.mark.benchmark
@pytest.mark.parametrize("command", RUNS)
def test_a_benchmark_prints_its_figures(command, request, capsys, caplog, monkeypatch):
    caplog.set_level("INFO", "sightdb")  # A benchmark may silence the logger, and this undoes it afterwards.
    name, *words = command.split()
    if not all(importlib.util.find_spec(PEERS[word]) for word in (name, *words) if word in PEERS):
        skip_even_in_ci("needs the peers extra")
    if name.startswith(("neural", "fine_names", "commands")):
        require_detector(with_oracle=name == "neural_runtime" or "photo" in words)
    for constant, value in SMALLER.get(name, {}).items():
        monkeypatch.setattr(f"benchmarks.{name}.{constant}", value)
    run(name, *(request.getfixturevalue(word[1:-1]) if word[0] == "{" else word for word in words))
    printed = capsys.readouterr().out
    assert re.search(RUNS[command], printed), printed


@pytest.mark.benchmark
def test_the_records_of_a_large_store_are_plotted(voc, large, tmp_path):
    run("scale", voc, large, "--photos", 1)
    run("tradeoffs", voc, large, "--photos", 1)
    run("plots", large, tmp_path)
    assert sorted(path.name for path in tmp_path.glob("*.png")) == ["class-count.png", "hashes.png"]


def test_no_benchmark_is_left_out_and_each_one_imports():
    folder = Path(inputs.__file__).parent
    programs = {path.stem for path in folder.glob("*.py") if "def main()" in path.read_text()}
    elsewhere = {"made_up_store", "made_up_views", "real_store", "scale", "tradeoffs", "plots"}
    assert programs == {command.split()[0] for command in RUNS} | elsewhere
    for name in programs - PEERS.keys():
        assert callable(importlib.import_module(f"benchmarks.{name}").main)
