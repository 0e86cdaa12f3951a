"""A trained model with all that it needs to read text, and the one file that holds it."""

import lzma
from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor

from nc.errors import Error, first_line
from nc.models.config import Architecture
from nc.models.lexicon import Lexicon
from nc.models.network import Transformer
from nc.storage import tensor_file
from nc.storage.schema import Schema
from nc.text.vocabulary import Vocabulary, pack_vocabularies, unpack_vocabularies


class _Header(Schema):
    architecture: Architecture
    source_language: str | None
    target_language: str | None
    right_to_left: bool
    prompt: str = ""
    reverse_prompt: str | None = None
    signs: str = ""
    placeholders: str = ""


@dataclass
class Model:
    """`source` is what this model reads, so a channel model's is its system's target."""

    network: Transformer
    source: Vocabulary | None
    target: Vocabulary
    source_language: str | None = None
    target_language: str | None = None
    right_to_left: bool = False
    lexicon: Lexicon | None = None
    prompt: str = ""  # which its network reads before each source
    reverse_prompt: str | None = None  # that makes the same weights translate the other way
    signs: str = ""  # that training has taught it to carry over, if only as bytes
    placeholders: str = ""  # signs that it takes for names and nouns

    @property
    def is_reversible(self) -> bool:
        """Whether only tags or a prompt tell its two sides apart."""
        is_marked = self.target.tag or self.reverse_prompt is not None
        return self.network.shape.tied_source and bool(is_marked)

    def prompted(self, prompt: str) -> "Model":
        """With another prompt, and the very same weights."""
        if prompt == self.prompt:
            return self
        network = copy(self.network)
        network.prompt = tuple(self.target.encode([prompt])[0][:-1])
        return replace(self, network=network, prompt=prompt)

    def reversed(self) -> "Model":
        assert self.source
        languages = self.target_language, self.source_language
        turned = Model(self.network, self.target, self.source, *languages, prompt=self.prompt)
        turned.signs, turned.placeholders = self.signs, self.placeholders
        if self.reverse_prompt is None:
            return turned
        return replace(turned.prompted(self.reverse_prompt), reverse_prompt=self.prompt)

    def save(self, path: Path, dtype: torch.dtype = torch.float32) -> None:
        weights = {name: weight.to(dtype) for name, weight in self.network.state_dict().items()}
        tensors = tensor_file.in_section(weights, "network")
        tensors |= pack_vocabularies(self.source, self.target)
        if self.lexicon:
            id_type = torch.int16 if self.lexicon.ids.max() < 1 << 15 else torch.int32
            tensors["lexicon/ids"] = self.lexicon.ids.to(id_type)
            tensors["lexicon/probs"] = self.lexicon.probs.half()
        header = _Header(
            architecture=self.network.shape,
            source_language=self.source_language,
            target_language=self.target_language,
            right_to_left=self.right_to_left,
            prompt=self.prompt,
            reverse_prompt=self.reverse_prompt,
            signs=self.signs,
            placeholders=self.placeholders,
        )
        tensor_file.write(path, "model", header.model_dump(mode="json"), tensors)

    @classmethod
    def load(cls, path: Path) -> "Model":
        stored, tensors = tensor_file.read(path, "model")
        header = _Header.parse(stored, path)
        try:
            source, target = unpack_vocabularies(tensors)
        except (KeyError, ValueError, TypeError, lzma.LZMAError) as error:
            raise Error(f"{path} is damaged: {first_line(error)}") from None
        weights = tensor_file.section(tensors, "network")
        table = tensor_file.section(tensors, "lexicon")
        return cls(
            with_weights(header.architecture, source, target, weights, path),
            source,
            target,
            header.source_language,
            header.target_language,
            header.right_to_left,
            Lexicon(table["ids"].long(), table["probs"].float()) if table else None,
            reverse_prompt=header.reverse_prompt,
            signs=header.signs,
            placeholders=header.placeholders,
        ).prompted(header.prompt)


def outline(path: Path) -> Model:
    """A stored model without its weights, which would fill memory for a whole job."""
    return _outline(path, path.stat().st_mtime_ns if path.is_file() else 0)


@lru_cache(16)
def _outline(path: Path, written_at: int) -> Model:
    model = Model.load(path)
    model.network.to("meta")
    return model


def with_weights(
    shape: Architecture,
    source: Vocabulary | None,
    target: Vocabulary,
    weights: dict[str, Tensor],
    origin: object,
) -> Transformer:
    """A float32 network, without the time and the random numbers that initialising one takes."""
    with torch.device("meta"):
        network = Transformer(shape, len(source or ()), len(target))
    try:
        network.load_state_dict({k: w.float() for k, w in weights.items()}, assign=True)
    except RuntimeError as error:
        detail = str(error).splitlines()[1].strip()[:200]
        raise Error(f"{origin}: its weights do not fit its architecture: {detail}") from None
    return network.eval()
