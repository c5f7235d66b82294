"""The graphs of each model: the embeddings before the shared encoder, and the heads after it.

Each function adds its inputs and operators to a graph, and returns the names of its outputs.
"""

import functools
from collections.abc import Callable

import numpy as np

from sightdb.detect.arrays import Float32s
from sightdb.detect.neural.runtime.config import ModelConfig
from sightdb.detect.neural.runtime.graph import Graph
from sightdb.detect.neural.runtime.transformer import attention, encoder, mlp


def resize(graph: Graph, config: ModelConfig) -> list[str]:
    """Resize a uint8 (1, height, width, 3) picture to a (height, width), with Pillow's bicubic filter."""
    picture, size = graph.input("picture", np.uint8, 4), graph.input("size", np.int64, 1)
    shape = graph.op("Concat", [1], graph.op("Reshape", size, [2]), [3], axis=0)
    bicubic = {"mode": "cubic", "cubic_coeff_a": -0.5, "antialias": 1, "exclude_outside": 1}
    return [graph.op("Resize", picture, "", "", shape, **bicubic)]


def detector_vision(graph: Graph, config: ModelConfig) -> list[str]:
    """Map patches and their position embeddings to each patch's features, shift and box logits."""
    tower, vision = f"{config.model_type}.vision_model", config.vision
    patches = graph.op(
        "Add", _patch_embeddings(graph, tower, config), graph.input("positions", np.float32, 2)
    )
    class_token = graph.weights(f"{tower}.embeddings.class_embedding")
    class_token = class_token + graph.weights(f"{tower}.embeddings.position_embedding.weight")[0]
    embedded = graph.op("Concat", _for_each_picture(graph, class_token), patches, axis=1)
    embedded = graph.layer_norm(embedded, f"{tower}.pre_layernorm", vision.layer_norm_eps)
    tokens = graph.layer_norm(
        encoder(graph, embedded, tower, vision), f"{tower}.post_layernorm", vision.layer_norm_eps
    )

    tokens = graph.op("Reshape", tokens, graph.op("Shape", embedded))
    first, rest = (graph.op("Slice", tokens, [start], [end], [1]) for start, end in ((0, 1), (1, 2**31)))
    tokens = graph.op("Reshape", graph.op("Mul", rest, first), [-1, vision.hidden_size])
    tokens = graph.layer_norm(tokens, "layer_norm", vision.layer_norm_eps)

    scales = graph.op("Elu", graph.linear(tokens, "class_head.logit_scale", exact=True))
    scales = graph.op("Add", scales, np.float32(1))
    directions = graph.op("LpNormalization", graph.linear(tokens, "class_head.dense0", exact=True))
    shifts = graph.linear(tokens, "class_head.logit_shift", exact=True)
    hidden = graph.gelu(graph.linear(tokens, "box_head.dense0"), "gelu")
    hidden = graph.gelu(graph.linear(hidden, "box_head.dense1"), "gelu")
    boxes = graph.linear(hidden, "box_head.dense2", exact=True)
    return [graph.op("Mul", directions, scales), graph.op("Mul", shifts, scales), boxes]


def detector_text(graph: Graph, config: ModelConfig) -> list[str]:
    """Map a packed tree of prefixes (see `packing`) to a unit vector for each of its end tokens."""
    tower = f"{config.model_type}.text_model"
    table = graph.weights(f"{tower}.embeddings.position_embedding.weight")
    positions = graph.op("Gather", table, graph.input("positions", np.int64, 1))
    attend = functools.partial(attention, graph, config=config.text, mask=graph.input("mask", np.bool_, 2))
    pooled = _text_encoder(graph, tower, config, positions, attend)
    projection = graph.weights(f"{config.model_type}.text_projection.weight").T
    return [graph.op("LpNormalization", graph.matmul(pooled, projection, exact=True))]


def siglip_vision(graph: Graph, config: ModelConfig) -> list[str]:
    """Map patches to a unit vector for each picture, which a learned query pools from them."""
    tower, vision = "vision_model", config.vision
    positions = graph.weights(f"{tower}.embeddings.position_embedding.weight")
    positions = positions + graph.weights(f"{tower}.embeddings.patch_embedding.bias")
    embedded = graph.op("Add", _patch_embeddings(graph, tower, config), positions)
    tokens = graph.layer_norm(
        encoder(graph, embedded, tower, vision), f"{tower}.post_layernorm", vision.layer_norm_eps
    )

    head, shape = f"{tower}.head", graph.op("Shape", embedded)
    weights, biases = (
        np.split(graph.weights(f"{head}.attention.in_proj_{part}"), 3) for part in ("weight", "bias")
    )
    query = _for_each_picture(graph, weights[0] @ graph.weights(f"{head}.probe").ravel() + biases[0])
    keys, values = (
        graph.op("Reshape", graph.op("Add", graph.matmul(tokens, weights[part].T), biases[part]), shape)
        for part in (1, 2)
    )
    pooled = graph.linear(
        attention(graph, query, keys, values, vision), f"{head}.attention.out_proj", exact=True
    )
    normed = graph.layer_norm(pooled, f"{head}.layernorm", vision.layer_norm_eps)
    pooled = graph.op("Add", pooled, mlp(graph, normed, f"{head}.mlp", vision, exact=True))
    return [graph.op("LpNormalization", pooled)]


def siglip_text(graph: Graph, config: ModelConfig) -> list[str]:
    """Map the tokens at some positions of padded texts to unit vectors. See `neural/padding.py`.

    The further outputs are each layer's queries, keys and values, shaped (batch, heads, positions, width).
    """
    text, states = config.text, list[str]()
    table = graph.weights("text_model.embeddings.position_embedding.weight")
    positions = graph.op("Gather", table, graph.input("positions", np.int64, 1))

    def by_head(tokens: str) -> str:
        split = graph.op("Reshape", tokens, [0, 0, text.num_attention_heads, -1])
        return graph.op("Transpose", split, perm=[0, 2, 1, 3])

    def interpolated(computed: str, number: int) -> str:
        mixed = graph.op("MatMul", graph.input(f"mixing{number}", np.float32, 3), computed)
        return graph.op("Add", mixed, graph.input(f"offsets{number}", np.float32, 3))

    def attend(*projections: str) -> str:
        layer, (queries, keys, values) = len(states) // 3, map(by_head, projections)
        states.extend((queries, keys, values))
        mixed = graph.op(
            "Attention", queries, interpolated(keys, 2 * layer), interpolated(values, 2 * layer + 1)
        )
        return graph.op("Reshape", graph.op("Transpose", mixed, perm=[0, 2, 1, 3]), [-1, text.hidden_size])

    pooled = _text_encoder(graph, "text_model", config, positions, attend)
    return [graph.op("LpNormalization", graph.linear(pooled, "text_model.head", exact=True)), *states]


def _patch_embeddings(graph: Graph, tower: str, config: ModelConfig) -> str:
    """Embed uint8 (batch, count, side * side * 3) patches, as (batch, count, width)."""
    patches = graph.input("patches", np.uint8, 3)
    kernels = graph.weights(f"{tower}.embeddings.patch_embedding.weight").transpose(2, 3, 1, 0)
    kernels = kernels / (255 * np.array(config.image_std, np.float32)[:, None])
    mean = np.tile(255 * np.array(config.image_mean, np.float32), config.vision.patch_size**2)
    centred = graph.op("Sub", graph.op("Cast", patches, to=1), mean)
    return graph.matmul(centred, kernels.reshape(len(mean), -1), exact=True)


def _for_each_picture(graph: Graph, token: Float32s) -> str:
    """Repeat a constant token, as (batch, 1, width)."""
    shape = graph.op("Concat", graph.op("Shape", "patches", end=1), [1, 1], axis=0)
    return graph.op("Expand", token, shape)


def _text_encoder(
    graph: Graph, tower: str, config: ModelConfig, positions: str, attend: Callable[[str, str, str], str]
) -> str:
    """Encode (batch, length) token ids, and return the rows that the input `ends` lists."""
    table = graph.weights(f"{tower}.embeddings.token_embedding.weight")
    embedded = graph.op("Add", graph.op("Gather", table, graph.input("ids", np.int64, 2)), positions)
    pooled = encoder(graph, embedded, tower, config.text, attend, graph.input("ends", np.int64, 1))
    return graph.layer_norm(pooled, f"{tower}.final_layer_norm", config.text.layer_norm_eps)


BUILDERS: dict[str, Callable[[Graph, ModelConfig], list[str]]] = {
    build.__name__: build for build in (resize, detector_vision, detector_text, siglip_vision, siglip_text)
}
