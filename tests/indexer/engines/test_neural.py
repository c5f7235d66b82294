"""The neural engine with real checkpoints. It needs the oracle extra, and the hub or its cache."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from sightdb import NewClass, Recipe, SightdbError
from sightdb.detect.geometry import iou
from sightdb.detect.neural.backbone import Backbone
from sightdb.detect.neural.runtime.model import Model
from sightdb.detect.neural.runtime.tokenizer import Tokenizer
from sightdb.indexer.engines.neural import checkpoints
from tests import made
from tests.cli.test_cli import invoke
from tests.detect.neural.test_runtime import corners

torch, transformers = (
    pytest.importorskip(name, reason="needs the oracle extra") for name in ("torch", "transformers")
)
torch.set_num_threads(1)  # Other tests run beside these, and its threads spin while they wait.
NEURAL = Recipe(engine="neural")


@pytest.fixture(scope="session")
def default():
    try:
        return checkpoints.identify(Recipe().checkpoint)
    except SightdbError as error:
        pytest.skip(str(error))


@pytest.fixture
def owlv2(tmp_path, default):
    """A tiny one with random weights, and the default's vocabulary."""
    tower = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Owlv2Config(
        text_config=tower, vision_config=tower | {"image_size": 64}, projection_dim=32
    )
    torch.manual_seed(0)
    model = transformers.Owlv2ForObjectDetection(config)
    for weights in (*model.box_head.parameters(), *model.class_head.parameters()):
        torch.nn.init.normal_(weights, 0, 0.05)
    model.save_pretrained(folder := tmp_path / "tiny")
    for name in ("vocab.json", "merges.txt", "tokenizer_config.json", "preprocessor_config.json"):
        shutil.copyfile(checkpoints.locate(default) / name, folder / name)
    return folder


def test_a_folder_saved_by_transformers_loads_only_with_its_tokenizer(owlv2, default, tmp_path):
    saved = shutil.copytree(owlv2, tmp_path / "saved", ignore=shutil.ignore_patterns("pre*", "voc*", "*.txt"))
    tokenizer = transformers.CLIPTokenizer.from_pretrained(owlv2)
    transformers.Owlv2Processor(transformers.Owlv2ImageProcessorPil(), tokenizer).save_pretrained(saved)
    bare = shutil.copytree(saved, tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*"))
    queries = [
        checkpoints.load(checkpoints.identify(str(folder))).queries(["a dog", "a cat"])
        for folder in (owlv2, saved)
    ]
    assert np.array_equal(*queries)
    with pytest.raises(SightdbError, match="bare has no tokenizer"):
        checkpoints.load(checkpoints.identify(str(bare)))


def test_words_past_the_text_length_are_reported(owlv2, caplog):
    backbone = checkpoints.load(checkpoints.identify(str(owlv2)), "float32")
    longest = " ".join(["dog"] * 14)
    whole, cut = backbone.queries([longest, f"{longest} cat"])
    assert cut == pytest.approx(whole, abs=1e-5)
    assert caplog.messages == [f"The checkpoint reads 16 tokens, so '{longest} cat' is cut to '{longest}'."]


def test_texts_are_tokenised_as_by_transformers(default):
    folder = checkpoints.locate(default)
    texts = ["a photo of a dog", "  Crème BRÛLÉE\t", "rock 'n' roll's 45s", "柴犬 🐕", "AT&T (logo)", ""]
    expected = transformers.CLIPTokenizer.from_pretrained(folder)(texts)["input_ids"]
    assert [*map(Tokenizer(folder, 16).encode, texts)] == expected


def test_scores_and_boxes_agree_with_transformers(default, shared):
    """These are the tolerances that docs/neural.md states."""
    folder, texts = checkpoints.locate(default), ["a photo of a dog", "a person"]
    picture = np.asarray(Image.open(shared / "voc2007" / "JPEGImages" / "000001.jpg"))
    inputs = transformers.OwlViTImageProcessorPil.from_pretrained(folder)(picture, return_tensors="pt")
    words = transformers.AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
    with torch.inference_mode():
        output = transformers.OwlViTForObjectDetection.from_pretrained(folder)(**inputs, **words)
    expected_scores, expected_boxes = output.logits[0].numpy(), corners(output.pred_boxes[0]).clip(0, 1)

    def detect(backbone):
        (windows,) = backbone.windows([picture])
        return windows.features @ backbone.queries(texts).T + windows.shifts[:, None], windows.boxes

    for precision, score_tolerance, box_tolerance in (("float32", 0.01, 0.001), ("int8", 0.15, 0.005)):
        scores, boxes = detect(Backbone(Model(folder, default.digest), precision, fit_grid=False))
        assert np.abs(scores - expected_scores).mean() < score_tolerance
        assert np.abs(boxes - expected_boxes).mean() < box_tolerance

    # The default grid has other windows, so only the best for each text can be compared.
    scores, boxes = detect(checkpoints.load(default))
    assert scores.max(axis=0) == pytest.approx(expected_scores.max(axis=0), abs=1)
    best, expected_best = boxes[scores.argmax(axis=0)], expected_boxes[expected_scores.argmax(axis=0)]
    assert iou(best, expected_best).diagonal().min() > 0.8


def test_a_name_is_enough(library, default, shared, tmp_path):
    photos = [shared.resolve() / "voc2007" / "JPEGImages" / f"00000{number}.jpg" for number in (1, 2, 4)]
    (added,) = json.loads(invoke("class", "add", "dog", "--format", "json").stdout)
    library.add_classes([NewClass("taxi"), NewClass("my thing", words=["locomotive", "train"])])
    library.index(photos)
    assert added["engine"] == "neural"
    assert [library.search(name, min_confidence=0.05)[0].path for name in ("dog", "my thing", "taxi")] == [
        *map(str, photos)
    ]
    assert iou(np.array([library.search("dog")[0].detections[0].box]), np.array([[47, 239, 195, 371]])) > 0.6


def test_examples_with_and_without_boxes(library, default, tmp_path):
    rings = made.box_table(tmp_path / "rings", {"ring": 5, "cross": 1})
    (tmp_path / "plain").mkdir()
    for number in range(3):
        shutil.copy(rings / f"ring-{number}.png", tmp_path / "plain")
    classes = [
        NewClass("ring", rings),
        NewClass("plain", tmp_path / "plain"),
        NewClass("told", rings, label="ring", words=["circle"]),
    ]
    report = library.add_classes(classes, recipe=NEURAL)
    assert [(info.name, info.ap) for info in report.classes] == [("plain", None), ("ring", 1), ("told", 1)]
    made.scene("ring", seed=99).save(tmp_path / "new.png")
    found = library.detect(tmp_path / "new.png")
    assert {hit.class_name for hit in found if iou(np.array([hit.box]), np.array([made.BOX])) > 0.5} == {
        "plain",
        "ring",
        "told",
    }


def test_entities_in_bulk_by_branch_type_and_list(library, database, default, owlv2, tmp_path):
    made.register(database, "ring", names=["dog"])
    (tmp_path / "names.csv").write_text(
        "/m/01,Animal\n/m/02,Dog\n/m/03,Jaguar\n/m/04,Jaguar\n/m/05,Cup\n/m/06,Hat\n"
    )
    tree = {"LabelName": "/m/01", "Subcategory": [{"LabelName": "/m/02"}, {"LabelName": "/m/03"}]}
    (tmp_path / "tree.json").write_text(json.dumps(tree))
    (tmp_path / "types.txt").write_text("/m/05\t/kitchen/thing\n")
    (tmp_path / "list.csv").write_text("mid\n/m/06\n")
    for name in ("names.csv", "tree.json", "types.txt"):
        library.load_entities(tmp_path / name)

    def added(*options):
        printed = invoke(
            "class", "add", *options, "--checkpoint", owlv2, "--naming", "none", "--format", "json"
        ).stdout
        return [row["name"] for row in json.loads(printed)]

    assert added("--entities", "--under", "animal") == ["Animal", "Dog (/m/02)", "Jaguar"]
    assert added("--entities", "--type", "/kitchen/thing") == ["Cup"]
    assert added("--manifest", tmp_path / "list.csv") == ["Hat"]
    assert (added("--entities"), added("--entities")) == (["Jaguar (/m/04)"], [])
    names = [info.name for info in library.add_entities(under="/m/02").classes]
    assert names == [f"Dog (/m/02, {default.digest[:6]})"]


def test_a_class_is_never_scored_with_other_weights(library, owlv2, photos):
    library.add_classes(NewClass("thing"), recipe=Recipe(checkpoint=str(owlv2), naming="none"))
    assert library.detect(photos / "ring.png", min_confidence=0)
    partial = shutil.copytree(owlv2, owlv2.with_name("partial"), ignore=shutil.ignore_patterns("prepro*"))
    with pytest.raises(SightdbError, match="no readable preprocessor_config"):
        library.add_classes(NewClass("other"), recipe=Recipe(checkpoint=str(partial), naming="none"))
    moved = owlv2.rename(owlv2.with_name("moved"))
    with pytest.raises(SightdbError, match="tiny is not there"):
        library.detect(photos / "ring.png")
    library.add_classes(NewClass("other"), recipe=Recipe(checkpoint=str(moved), naming="none"))
    assert {hit.class_name for hit in library.detect(photos / "ring.png", min_confidence=0)} == {
        "thing",
        "other",
    }
    (moved / "model.safetensors").write_bytes((moved / "model.safetensors").read_bytes()[:-1] + b"!")
    with pytest.raises(SightdbError, match="no longer holds the weights"):
        library.detect(photos / "ring.png")
    (moved / "model.safetensors").rename(moved / "pytorch_model.bin")
    with pytest.raises(SightdbError, match=r"no \.safetensors file"):
        library.add_classes(NewClass("third"), recipe=Recipe(checkpoint=str(moved), naming="none"))
