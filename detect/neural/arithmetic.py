"""Runs a transformer in the quickest arithmetic that the machine has."""

from typing import Any

import torch
import transformers


def quickest() -> str:
    """Emulated, either of the short types is slower than float32."""
    if torch.cuda.is_available():
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float32"
    has = torch.cpu.get_capabilities().get
    return "int8" if has("avx512_vnni") or has("avx_vnni") else "float32"


def prepare(tower: Any, precision: str) -> torch.dtype:
    """Convert a vision model in place. Returns the type of its inputs."""
    has_halves = torch.cpu.get_capabilities().get("avx512_bf16")
    kind = (
        torch.bfloat16 if precision == "bfloat16" or (precision == "int8" and has_halves) else torch.float32
    )
    for layer in tower.encoder.layers if precision == "int8" else ():
        for block in (layer.self_attn, layer.mlp):
            for name, child in [*block.named_children()]:
                if isinstance(child, torch.nn.Linear):
                    setattr(block, name, _Int8Linear(child))
    if kind == torch.bfloat16 and not torch.cuda.is_available():
        for layer in tower.encoder.layers:
            layer.self_attn.config._attn_implementation = "sightdb"
    tower.to(kind)
    return kind


def _head_by_head(
    _: Any,
    queries: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    mask: None,
    scaling: float,
    **unused: Any,
) -> tuple[torch.Tensor, None]:
    """Attention in plain products, which on a processor are quicker in bfloat16 than torch's fused kernel."""
    heads = zip((queries * scaling).flatten(0, 1), keys.flatten(0, 1), values.flatten(0, 1), strict=True)
    mixed = torch.stack([torch.softmax(query @ key.T, -1) @ value for query, key, value in heads])
    return mixed.unflatten(0, queries.shape[:2]).transpose(1, 2), None


transformers.AttentionInterface.register("sightdb", _head_by_head)


class _Int8Linear(torch.nn.Module):
    """Each token and each output has a scale of its own: one for all would be set by a few huge tokens."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        weights, self.bias = linear.weight.detach(), linear.bias
        self._scales = weights.abs().amax(1).clamp_min(1e-12) / 127
        self._zeros = torch.zeros(len(weights), dtype=torch.int64)
        self._packed = torch.ops.onednn.qlinear_prepack(
            (weights / self._scales[:, None]).round().char(), None
        )

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        rows = tokens.flatten(0, -2)
        steps = torch.maximum(rows.amax(1, True), -rows.amin(1, True)).clamp_min(1e-12) / 126
        codes = torch.addcdiv(torch.tensor(128.5), rows, steps.float()).byte()
        sums = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, 128, self._packed, self._scales, self._zeros, None, 1.0, 0, rows.dtype, "none", [], ""
        )
        return torch.addcmul(self.bias, sums, steps).unflatten(0, tokens.shape[:-1])
