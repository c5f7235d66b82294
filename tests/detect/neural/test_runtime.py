"""The neural runtime on tiny models with random weights, with transformers as the oracle."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tokenizers

from sightdb import SightdbError
from sightdb.detect.neural.backbone import Backbone
from sightdb.detect.neural.image_text import ImageTextModel
from sightdb.detect.neural.layout import fitted_layout
from sightdb.detect.neural.runtime import cache, sessions
from sightdb.detect.neural.runtime.graph import quantise_weights
from sightdb.detect.neural.runtime.model import Model
from sightdb.indexer.engines.neural import checkpoints

WORDS = ["a", "photo", "of", "red", "dog", "cat", "[start]", "[end]"]
TEXTS = ["a photo of a dog", "cat", "a photo of a red cat", "a photo", "cat"]
RANDOM = np.random.default_rng(0)
PICTURES = [RANDOM.integers(0, 256, (*size, 3), np.uint8) for size in ((40, 64), (64, 64), (64, 24))]
PRECISIONS = pytest.mark.parametrize(("precision", "tolerance"), [("float32", 0.005), ("int8", 0.05)])


@pytest.fixture(autouse=True)
def model_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SIGHTDB_MODEL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def tiny(tmp_path):
    """A function that saves a model in `tmp_path / "tiny"`, and returns it with its processor."""
    torch, transformers = (
        pytest.importorskip(name, reason="needs the oracle extra") for name in ("torch", "transformers")
    )

    def save(prefix):
        tower = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
        config = getattr(transformers, f"{prefix}Config")(
            text_config=tower | {"vocab_size": len(WORDS), "bos_token_id": 6, "eos_token_id": 7},
            vision_config=tower | {"image_size": 64, "patch_size": 16},
            projection_dim=32,
        )
        torch.manual_seed(0)
        model = getattr(transformers, "SiglipModel" if prefix == "Siglip" else f"{prefix}ForObjectDetection")(
            config
        )
        for name, weights in model.requires_grad_(False).eval().named_parameters():
            weights.normal_(float("norm" in name and "weight" in name), 0.02 if "patch" in name else 0.15)
        model.save_pretrained(tmp_path / "tiny")
        processor = getattr(transformers, f"{prefix}ImageProcessorPil")(size={"height": 64, "width": 64})
        processor.save_pretrained(tmp_path / "tiny")
        tokenizer = tokenizers.Tokenizer(
            tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)})
        )
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
        tokenizer.post_processor = tokenizers.processors.BertProcessing(("[end]", 7), ("[start]", 6))
        tokenizer.save(str(tmp_path / "tiny" / "tokenizer.json"))
        return model, processor

    return save


def corners(boxes):
    centres, sizes = np.split(boxes.numpy(), 2, axis=-1)
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)


def token_ids(length, padding):
    import torch

    rows = ([6, *map(WORDS.index, text.split()), 7] for text in TEXTS)
    return torch.tensor([row + [padding] * (length - len(row)) for row in rows])


def relative_error(actual, expected):
    return np.linalg.norm(actual - np.asarray(expected)) / np.linalg.norm(expected)


def detector(tmp_path, precision="int8"):
    """A new one each time, as another process would load it."""
    folder = tmp_path / "tiny"
    return Backbone(Model(folder, checkpoints.identify(str(folder)).digest), precision, fit_grid=False)


@PRECISIONS
@pytest.mark.parametrize("prefix", ["OwlViT", "Owlv2"])
def test_a_detector_agrees_with_transformers(tiny, tmp_path, prefix, precision, tolerance):
    model, processor = tiny(prefix)
    backbone = detector(tmp_path, precision)
    for picture, windows in zip(PICTURES, backbone.windows(PICTURES), strict=True):
        expected = model(token_ids(16, 0), processor(picture, return_tensors="pt")["pixel_values"])
        scores = windows.features @ backbone.queries(TEXTS).T + windows.shifts[:, None]
        stretch = 64 / np.tile(picture.shape[1::-1], 2) if prefix == "Owlv2" else 1
        assert relative_error(scores, expected.logits[0]) < tolerance
        assert (
            relative_error(windows.boxes, (corners(expected.pred_boxes[0]) * stretch).clip(0, 1)) < tolerance
        )


@PRECISIONS
def test_siglip_agrees_with_transformers(tiny, tmp_path, precision, tolerance):
    model, processor = tiny("Siglip")
    expected = model(token_ids(64, 7), processor(PICTURES, return_tensors="pt")["pixel_values"])
    siglip = checkpoints.load_image_text(checkpoints.identify(str(tmp_path / "tiny"), ["siglip"]), precision)
    pictures, texts = siglip.embed_pictures(PICTURES), siglip.embed_texts(TEXTS)
    assert relative_error(pictures, expected.image_embeds) < tolerance
    assert relative_error(texts, expected.text_embeds) < tolerance
    logits = siglip.logit_scale * pictures @ texts.T + siglip.logit_bias
    assert logits == pytest.approx(expected.logits_per_image.numpy(), abs=tolerance)
    with pytest.raises(SightdbError, match="is a siglip checkpoint, not owlvit or owlv2"):
        checkpoints.identify(str(tmp_path / "tiny"))


@pytest.mark.parametrize("prefix", ["OwlViT", "Siglip"])
def test_a_text_does_not_depend_on_its_batch(tiny, tmp_path, prefix):
    tiny(prefix)
    embed = (
        ImageTextModel(Model(tmp_path / "tiny", "digest")).embed_texts
        if prefix == "Siglip"
        else detector(tmp_path).queries
    )
    texts = [" ".join(words) for words in np.random.default_rng(0).choice(WORDS[:6], (100, 6))]
    assert embed(texts) == pytest.approx(np.concatenate([embed([text]) for text in texts]), abs=1e-5)
    assert embed([]).shape == (0, 32)


def test_sharded_bfloat16_weights_load(tiny, tmp_path):
    model, _ = tiny("OwlViT")
    expected = detector(tmp_path).queries(TEXTS)
    (tmp_path / "tiny" / "model.safetensors").unlink()
    model.bfloat16().save_pretrained(tmp_path / "tiny", max_shard_size="50KB")
    assert relative_error(detector(tmp_path).queries(TEXTS), expected) < 0.02


def test_adjacent_int8_weights_cannot_saturate_an_int16():
    weights = np.random.default_rng(0).normal(size=(64, 500)).astype(np.float32)
    rounded, scales = quantise_weights(weights)
    assert 255 * np.abs(rounded.reshape(32, 2, -1).sum(axis=1)).max() < 2**15
    assert (np.abs(rounded * scales - weights) <= 0.501 * scales).all()


@pytest.mark.parametrize(
    "size", [(375, 500), (500, 375), (180, 320), (480, 480), (1, 1), (1, 9000), (700, 90)]
)
def test_a_layout_fits_the_canvas_and_maps_boxes_to_the_picture(size):
    layout = fitted_layout(*size, 24)
    assert len({*layout.cells}) == len(layout.cells) < 440
    assert layout.cells.max() < 24 * 24
    assert (layout.rows > layout.columns) == (size[0] > size[1])
    # With no correction from the box head, a box is one cell, centred on its patch's far corner.
    first = layout.boxes(np.zeros((layout.rows * layout.columns, 4), np.float32))[0]
    assert first * ((layout.columns, layout.rows) * 2) == pytest.approx([0.5, 0.5, 1.5, 1.5], abs=0.01)


@pytest.mark.parametrize("name", ["graph.weights", "graph.onnx", "arrays.npz", "digests.json"])
@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: bytes(len(data))])
def test_a_damaged_cache_is_rebuilt(tiny, tmp_path, model_cache, name, damage):
    def results():
        model = Model(tmp_path / "tiny", "digest")
        backbone = Backbone(model, "int8", fit_grid=False)
        return (
            backbone.windows(PICTURES[:1])[0].features
            @ model.cached_arrays("", lambda: [backbone.queries(TEXTS)])[0].T
        )

    tiny("OwlViT")
    expected = results()
    paths = [*model_cache.rglob(name)]
    assert paths
    for path in paths:
        path.write_bytes(damage(path.read_bytes()))
    assert np.array_equal(results(), expected)


def test_an_entry_is_built_once_for_many(model_cache):
    builds = []

    def build(entry):
        builds.append(entry)
        (entry / "file").write_bytes(bytes(1 << 20))

    with ThreadPoolExecutor(4) as pool:
        assert {*pool.map(cache.built, [model_cache / "entry"] * 4, [build] * 4)} == {model_cache / "entry"}
    assert len(builds) == 1


def test_a_remembered_digest_follows_its_file(tmp_path):
    (path := tmp_path / "weights").write_bytes(bytes(17 << 20))
    first = cache.file_digest(path)
    assert cache.file_digest(path) == first
    with path.open("r+b") as file:
        file.write(b"!")
    assert cache.file_digest(path) != first


def test_broken_checkpoints_and_an_unwritable_cache_are_named(tiny, tmp_path, model_cache):
    tiny("OwlViT")
    model_cache.touch()
    with pytest.raises(SightdbError, match=r"cannot write .* set SIGHTDB_MODEL_CACHE"):
        detector(tmp_path)
    model_cache.unlink()
    config = json.loads((path := tmp_path / "tiny" / "config.json").read_text())
    for change, message in (
        ({"num_hidden_layers": 3}, r"lacks weights such as owlvit\.vision_model\.encoder\.layers\.2"),
        ({"hidden_act": "relu"}, "activation, relu, is not supported"),
        ({"hidden_size": 64}, "cannot load the checkpoint"),
        ({"image_size": 640}, "cannot load the checkpoint"),
    ):
        path.write_text(json.dumps(config | {"vision_config": config["vision_config"] | change}))
        with pytest.raises(SightdbError, match=message):
            detector(tmp_path).windows(PICTURES)
    shutil.copy(path, tmp_path / "tiny" / "model.safetensors")
    with pytest.raises(SightdbError, match="cannot load the checkpoint"):
        detector(tmp_path)


@pytest.mark.parametrize(
    ("gpu", "notice"), [("right", None), ("wrong", "answer differs"), ("broken", "no driver")]
)
def test_a_gpu_is_used_only_if_it_agrees_with_the_cpu(tiny, tmp_path, monkeypatch, caplog, gpu, notice):
    """A session on the CPU stands in for CUDA's."""

    class StandIn:
        def __init__(self, path):
            if gpu == "broken":
                raise RuntimeError("no driver")
            self._session = sessions.on_cpu(path, prepacked=False)

        def run(self, names, inputs):
            return [output * (1.1 if gpu == "wrong" else 1) for output in self._session.run(names, inputs)]

    tiny("OwlViT")
    monkeypatch.setattr(sessions, "has_cuda", lambda: False)
    on_cpu = detector(tmp_path, "int8" if notice else "float32")
    expected = [on_cpu.windows([picture])[0].features for picture in PICTURES]
    monkeypatch.setattr(sessions, "has_cuda", lambda: True)
    monkeypatch.setattr(sessions, "_open_cuda", StandIn)
    backbone = detector(tmp_path)
    assert relative_error(np.array([found.features for found in backbone.windows(PICTURES)]), expected) < 1e-5
    assert backbone.batch_size == (1 if notice else 16)
    assert [notice in message for message in caplog.messages] == ([True] if notice else [])


def test_telemetry_is_off_before_the_runtime_loads_and_torch_stays_out(tiny, tmp_path, monkeypatch):
    script = """if True:
        import os, sys
        sys.addaudithook(
            lambda event, args: event == "import" and args[0] == "onnxruntime"
            and print(os.environ.get("ORT_DISABLE_TELEMETRY"))
        )
        from sightdb.indexer.engines.neural import checkpoints
        checkpoints.load(checkpoints.identify(sys.argv[1])).queries(["a dog"])
        print(sorted({"torch", "transformers"} & sys.modules.keys()))
    """
    tiny("OwlViT")
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    ran = subprocess.run([sys.executable, "-c", script, tmp_path / "tiny"], capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("1\n[]\n", "")
