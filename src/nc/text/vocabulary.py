"""Text to token ids and back. In every vocabulary, converted ones too, EOS is 0 and UNK is 1."""

import hashlib
import itertools
import json
import lzma
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from nc.errors import Error
from nc.text.lines import chunks, clean
from nc.text.segmenters import Segmenter, SentencePiece, load_segmenter

EOS = 0
UNK = 1
# Other toolkits' special symbols, padding and language tags, and bytes that are control characters.
_NEVER_EMITTED = re.compile(
    r"</?s>|<unk>|<pad>|<mask>|madeupword\d+|>>\w+<<|__\w+__|[a-z]{3}_[A-Z][a-z]{3}"
    r"|▁?<extra_id_\d+>|<2\w+>|<0x([01].|7F)>"
)
PLAIN_PUNCTUATION = (
    dict.fromkeys("„“”«»", '"') | dict.fromkeys("‚‘’", "'") | dict.fromkeys("–—", "-")
)


class Vocabulary:
    def __init__(self, segmenter: Segmenter, pieces: Sequence[str], tag: str | None = None) -> None:
        """`tag` is a piece that opens every sentence, as a multilingual model's language does."""
        self.segmenter = segmenter
        self.pieces = list(pieces)
        self.tag = tag
        self._ids = {piece: i for i, piece in enumerate(self.pieces) if i != EOS}
        self.opening = [self._ids[tag]] if tag else []
        # Multilingual models were trained on text with plain quotes and dashes.
        self._plain = {
            ord(c): plain for c, plain in PLAIN_PUNCTUATION.items() if tag and c not in self._ids
        }

    @classmethod
    def train(cls, texts: Sequence[str], size: int) -> "Vocabulary":
        """Learn at most `size` pieces and number them by frequency, as adaptive input needs."""
        try:
            segmenter = SentencePiece.train(texts, size - 1)
        except (RuntimeError, ValueError) as error:
            raise Error(
                f"a vocabulary of {size} pieces is too small for this text's characters and "
                "the 256 bytes: raise the vocabulary size"
            ) from error
        counts: Counter[str] = Counter()
        for chunk in chunks(texts, 10_000):
            counts.update(itertools.chain.from_iterable(segmenter.split(chunk, threads=-1)))
        by_frequency = sorted(segmenter.pieces(), key=lambda piece: -counts[piece])
        return cls(segmenter, ["</s>", "<unk>", *by_frequency])

    def __len__(self) -> int:
        return len(self.pieces)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def encode(self, texts: Sequence[str], threads: int = 1) -> list[list[int]]:
        """Each text's ids, with EOS last."""
        id_of = self._ids.get
        texts = [text.translate(self._plain) for text in texts] if self._plain else texts
        return [
            [*self.opening, *map(id_of, pieces, itertools.repeat(UNK)), EOS]
            for pieces in self.segmenter.split(texts, threads)
        ]

    def is_within(self, text: str, tokens: int) -> bool:
        # A token has at least a byte, and hardly ever more than 30 characters.
        if len(text.encode()) + 3 <= tokens or len(text) > 30 * tokens:
            return len(text) < tokens
        return len(self.encode([text])[0]) <= tokens

    def decode(self, ids: Iterable[int]) -> str:
        text = self.segmenter.join(
            [self.pieces[i] for i in ids if i != EOS and i not in self.opening]
        )
        return clean(text.replace("\ufffd", ""))  # from byte pieces that spell no character

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self._serialised()).hexdigest()

    @cached_property
    def never_emitted(self) -> list[int]:
        matches = map(_NEVER_EMITTED.fullmatch, self.pieces)
        return [i for i, match in enumerate(matches) if match and i != EOS]

    @cached_property
    def blank(self) -> list[int]:
        """Ids that spell nothing but space."""
        return self.opening + [
            i for i, p in enumerate(self.pieces) if p == "<0x20>" or not clean(p.strip("▁"))
        ]

    @cached_property
    def digits(self) -> list[int]:
        """Ids that spell a digit."""
        plain = (re.sub(r"<0x3(\d)>|<0x..>", r"\1", piece) for piece in self.pieces)
        return [i for i, piece in enumerate(plain) if re.search(r"\d", piece)]

    @cached_property
    def continuations(self) -> list[int]:
        """Ids that would lengthen the word before them, where the pieces themselves show that."""
        if not any(piece.startswith("▁") for piece in self.pieces):
            return []
        return [i for i, p in enumerate(self.pieces) if p[:1].lower() != p[:1].upper()]

    def to_tensor(self) -> Tensor:
        return torch.frombuffer(bytearray(lzma.compress(self._serialised())), dtype=torch.uint8)

    @classmethod
    def from_tensor(cls, stored: Tensor) -> "Vocabulary":
        description, _, model = lzma.decompress(stored.numpy().tobytes()).partition(b"\n")
        settings, pieces, tag = json.loads(description)
        return cls(load_segmenter(settings, model), pieces, tag)

    def _serialised(self) -> bytes:
        description = json.dumps([self.segmenter.settings, self.pieces, self.tag], sort_keys=True)
        return description.encode() + b"\n" + self.segmenter.model


def zipf_ids(vocabulary_size: int, rows: int, length: int, seed: int = 0) -> list[list[int]]:
    """Random tokens, each about as often as in text, since ids are by frequency."""
    logs = np.random.default_rng(seed).uniform(np.log(2), np.log(vocabulary_size), (rows, length))
    return np.exp(logs).astype(int).tolist()


def pack_vocabularies(source: Vocabulary | None, target: Vocabulary) -> dict[str, Tensor]:
    sides = {"source_vocabulary": source, "target_vocabulary": target}
    return {name: side.to_tensor() for name, side in sides.items() if side}


def unpack_vocabularies(tensors: Mapping[str, Tensor]) -> tuple[Vocabulary | None, Vocabulary]:
    source = tensors.get("source_vocabulary")
    target = Vocabulary.from_tensor(tensors["target_vocabulary"])
    return None if source is None else Vocabulary.from_tensor(source), target
