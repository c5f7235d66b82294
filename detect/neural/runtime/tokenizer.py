"""Turns texts into token ids, as a checkpoint's tokenizer does in transformers."""

import logging
from collections.abc import Sequence
from pathlib import Path

import tokenizers
from tokenizers import normalizers, pre_tokenizers

from sightdb.errors import SightdbError

log = logging.getLogger(__name__)

_CLIP_START, _CLIP_END = "<|startoftext|>", "<|endoftext|>"
_CLIP_WORD = r"'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"


class Tokenizer:
    def __init__(self, folder: Path, max_length: int) -> None:
        self._max_length = max_length
        saved = folder / "tokenizer.json"
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(saved)) if saved.exists() else _clip(folder)
        except Exception as error:  # The library raises nothing narrower.
            raise SightdbError(f"cannot read the tokenizer in {folder}: {error}") from None
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()

    def encode(self, text: str) -> Sequence[int]:
        """A text that is too long for the model is cut before its end token, with a warning."""
        encoding = self._tokenizer.encode(text)
        ids: list[int] = encoding.ids
        if len(ids) <= self._max_length:
            return ids
        _, last_character = encoding.offsets[self._max_length - 2]
        log.warning(
            "The checkpoint reads %d tokens, so %r is cut to %r.",
            self._max_length,
            text,
            text[:last_character],
        )
        return [*ids[: self._max_length - 1], ids[-1]]


def _clip(folder: Path) -> tokenizers.Tokenizer:
    """Build CLIP's byte-pair tokenizer from the two files that older checkpoints have."""
    vocabulary, merges = str(folder / "vocab.json"), str(folder / "merges.txt")
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.BPE.from_file(vocabulary, merges, end_of_word_suffix="</w>", unk_token=_CLIP_END)
    )
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    words = pre_tokenizers.Split(tokenizers.Regex(_CLIP_WORD), "removed", invert=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [words, pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        f"{_CLIP_START} $A {_CLIP_END}",
        special_tokens=[(token, tokenizer.token_to_id(token)) for token in (_CLIP_START, _CLIP_END)],
    )
    return tokenizer
