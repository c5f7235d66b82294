"""The pre-norm transformer encoder that OWL-ViT, OWLv2 and SigLIP use for both pictures and text."""

from collections.abc import Callable

from sightdb.detect.neural.runtime.config import TowerConfig
from sightdb.detect.neural.runtime.graph import Graph


def encoder(
    graph: Graph,
    embedded: str,
    tower: str,
    config: TowerConfig,
    attend: Callable[[str, str, str], str] | None = None,
    wanted: str = "",
) -> str:
    """Add the layers of a tower to (batch, length, width) embeddings, and return (batch * length, width).

    `attend` takes the place of plain `attention` in each layer. With `wanted`, only those rows are returned,
    which saves most of the last layer.
    """
    shape = graph.op("Shape", embedded)
    tokens = graph.op("Reshape", embedded, [-1, config.hidden_size])
    for index in range(config.num_hidden_layers):
        layer = f"{tower}.encoder.layers.{index}"
        normed = graph.layer_norm(tokens, f"{layer}.layer_norm1", config.layer_norm_eps)
        queries, keys, values = (
            graph.op("Reshape", graph.linear(normed, f"{layer}.self_attn.{part}_proj"), shape)
            for part in "qkv"
        )
        mixed = attend(queries, keys, values) if attend else attention(graph, queries, keys, values, config)
        if wanted and index == config.num_hidden_layers - 1:
            tokens, mixed = graph.op("Gather", tokens, wanted), graph.op("Gather", mixed, wanted)
        tokens = graph.op("Add", tokens, graph.linear(mixed, f"{layer}.self_attn.out_proj"))
        normed = graph.layer_norm(tokens, f"{layer}.layer_norm2", config.layer_norm_eps)
        tokens = graph.op("Add", tokens, mlp(graph, normed, f"{layer}.mlp", config))
    return tokens


def attention(graph: Graph, queries: str, keys: str, values: str, config: TowerConfig, mask: str = "") -> str:
    """Add fused multi-head attention over (batch, length, width) inputs, and return a row for each query.

    `mask` is a boolean (length, length) that says which tokens each may attend to.
    """
    heads = config.num_attention_heads
    mixed = graph.op("Attention", queries, keys, values, mask, q_num_heads=heads, kv_num_heads=heads)
    return graph.op("Reshape", mixed, [-1, config.hidden_size])


def mlp(graph: Graph, tokens: str, block: str, config: TowerConfig, exact: bool = False) -> str:
    hidden = graph.gelu(graph.linear(tokens, f"{block}.fc1", exact), config.hidden_act)
    return graph.linear(hidden, f"{block}.fc2", exact)
