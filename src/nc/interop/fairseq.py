"""fairseq's Transformer and language model checkpoints, read without fairseq."""

import argparse
import collections
import pickle
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nc.errors import Error, first_line
from nc.interop.weights import Tensors, blocks, final_norms, reordered
from nc.models.config import Architecture
from nc.models.model import Model, with_weights
from nc.text.lines import read_lines
from nc.text.segmenters import MosesBpe, Segmenter, SentencePiece
from nc.text.vocabulary import Vocabulary

_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]
_FIRST_IDS = [2, 3]  # fairseq's EOS and UNK, which are our 0 and 1
_UNSUPPORTED = (
    "encoder_learned_pos",
    "decoder_learned_pos",
    "layernorm_embedding",
    "no_token_positional_embeddings",
    "character_embeddings",
    "cross_self_attention",
    "no_cross_attention",
    "scale_fc",
    "scale_attn",
    "scale_heads",
    "scale_resids",
    "base_layers",
)
# Inert records that checkpoints hold beside the weights. They are unpickled as `_Record`.
_RECORDS = [
    *(
        f"fairseq.{module}.{kind}Meter"
        for module in ("meters", "logging.meters")
        for kind in ("Average", "Time", "Stopwatch")
    ),
    *(f"pathlib{module}.{kind}Path" for module in ("", "._local") for kind in ("Posix", "Windows")),
    *(f"numpy.{core}.multiarray.scalar" for core in ("core", "_core")),
    "numpy.dtype",
    "collections.defaultdict",
    "builtins.dict",
    "builtins.list",
    "builtins.int",
    "builtins.float",
]


class _Record(dict):
    """Takes the place of an object that we have no use for, so that its class never runs."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self.path = path
        state = _unpickle(path)
        if not isinstance(state, dict) or not isinstance(state.get("model"), dict):
            raise Error(f"{path} is not a fairseq checkpoint")
        config = state.get("cfg") or {"model": state.get("args"), "task": state.get("args")}
        self._settings = _as_dict(config.get("task")) | _as_dict(config.get("model"))
        self._weights = _in_current_layout(state["model"])
        self.is_lm = not any(name.startswith("encoder.") for name in self._weights)

    @property
    def languages(self) -> tuple[str | None, str | None]:
        return self._settings.get("source_lang"), self._settings.get("target_lang")

    def convert(self, source: Vocabulary | None, target: Vocabulary) -> Model:
        if (source is None) != self.is_lm:
            kinds = ["a translation model", "a language model"]
            raise Error(f"{self.path} is {kinds[self.is_lm]}, not {kinds[not self.is_lm]}")
        for option in _UNSUPPORTED:
            if self._settings.get(option):
                raise Error(
                    f"{self.path} uses --{option.replace('_', '-')}, which is not supported"
                )
        try:
            shape = self._architecture()
            weights = blocks(self._weights, "", shape) | final_norms(self._weights, "")
            weights |= self._tokens(shape, target)
            if source:
                weights["source_table"] = self._table(self._embedding("encoder"), source)
        except KeyError as error:
            raise Error(f"{self.path} is not a Transformer that we can read: no {error}") from None
        self._weights.refuse_unread(self.path)
        network = with_weights(shape, source, target, weights, self.path)
        return Model(network, source, target, *self.languages)

    def _architecture(self) -> Architecture:
        settings, weights = self._settings, self._weights

        def setting(side: str, name: str) -> Any:
            nested = settings.get(side)  # as fairseq-hydra-train writes them
            return nested[name] if isinstance(nested, dict) else settings.get(f"{side}_{name}")

        def layers(side: str) -> int:
            return sum(
                bool(re.fullmatch(rf"{side}\.layers\.\d+\.fc1\.bias", name)) for name in weights
            )

        for name in ("attention_heads", "normalize_before", "embed_dim"):
            if not self.is_lm and (setting("encoder", name) or 0) != (
                setting("decoder", name) or 0
            ):
                raise Error(
                    f"{self.path}: encoder and decoder differ in {name}, which is not supported"
                )
        if any(name.endswith("embed_positions.weight") for name in weights):
            raise Error(f"{self.path} has learned positions, which are not supported")
        # Every named LM architecture but the bare one is pre-norm, whatever its flag says.
        named = settings.get("_name") or settings.get("arch")
        is_forced = self.is_lm and named not in (None, "transformer_lm")
        ffn, width = weights["decoder.layers.0.fc1.weight"].shape
        shape = {
            "width": width,
            "ffn": ffn,
            "heads": setting("decoder", "attention_heads"),
            "encoder_layers": layers("encoder"),
            "decoder_layers": layers("decoder"),
            "encoder_ffn": None if self.is_lm else len(weights["encoder.layers.0.fc1.weight"]),
            "pre_norm": is_forced or bool(setting("decoder", "normalize_before")),
            "final_norm": "decoder.layer_norm.weight" in weights,
            "activation": str(settings.get("activation_fn") or "relu").replace("swish", "silu"),
            "scale_embeddings": not settings.get("no_scale_embedding"),
            "lead_in": 2 if settings.get("add_bos_token") else None,  # `<s>`
        }
        return Architecture.parse(shape | self._output_shape(), self.path)

    def _output_shape(self) -> dict[str, Any]:
        weights = self._weights
        if not any("adaptive_softmax" in name or ".embeddings." in name for name in weights):
            table, output = self._embedding("decoder"), self._output()
            return {"tied_output": table.equal(output)}
        if not self._settings.get("tie_adaptive_weights"):
            raise Error(
                f"{self.path}: adaptive layers are supported with --tie-adaptive-weights only"
            )
        tables = [w for name, w in sorted(weights.items()) if re.search(r"embeddings\.\d\.0", name)]
        narrow, widen = "adaptive_softmax.tail.0.0.weight", "embed_tokens.embeddings.1.1.weight"
        return {
            "bands": np.cumsum([len(table) for table in tables[:-1]]).tolist(),
            "band_factor": self._settings.get("adaptive_input_factor") or 4,
            "tied_projections": weights[f"decoder.{narrow}"].equal(weights[f"decoder.{widen}"]),
        }

    def _tokens(self, shape: Architecture, vocabulary: Vocabulary) -> dict[str, Tensor]:
        if not shape.bands:
            tables = {"tokens.table": self._embedding("decoder")}
            if not shape.tied_output:
                tables["tokens.output"] = self._output()
            return {name: self._table(table, vocabulary) for name, table in tables.items()}
        names = {"tokens.band_names": "adaptive_softmax.head.class_proj.weight"}
        for band in range(len(shape.bands) + 1):
            names[f"tokens.bands.{band}.table"] = f"embed_tokens.embeddings.{band}.0.weight"
            names[f"tokens.bands.{band}.widen.weight"] = f"embed_tokens.embeddings.{band}.1.weight"
            if band and not shape.tied_projections:
                names[f"tokens.bands.{band}.narrow.weight"] = (
                    f"adaptive_softmax.tail.{band - 1}.0.weight"
                )
        weights = {ours: self._weights[f"decoder.{theirs}"] for ours, theirs in names.items()}
        self._check_size(shape.bands[-1] + len(weights[f"tokens.bands.{band}.table"]), vocabulary)
        return weights | {
            "tokens.bands.0.table": reordered(weights["tokens.bands.0.table"], _FIRST_IDS)
        }

    def _embedding(self, side: str) -> Tensor:
        """A projection to the model's width is linear, so the table can take it in."""
        table = self._weights[f"{side}.embed_tokens.weight"].float()
        name = f"{side}.project_in_dim.weight"
        return table @ self._weights[name].float().T if name in self._weights else table

    def _output(self) -> Tensor:
        names = "decoder.output_projection.weight", "decoder.embed_tokens.weight"
        table, name = self._weights.first_of(*names).float(), "decoder.project_out_dim.weight"
        return table @ self._weights[name].float() if name in self._weights else table

    def _table(self, table: Tensor, vocabulary: Vocabulary) -> Tensor:
        self._check_size(len(table), vocabulary)
        return reordered(table, _FIRST_IDS)

    def _check_size(self, rows: int, vocabulary: Vocabulary) -> None:
        if rows != len(vocabulary):
            raise Error(
                f"{self.path} has {rows} tokens where its dictionary has {len(vocabulary)}: "
                "check that each checkpoint has its own role and dictionaries"
            )


def read_dictionary(
    path: Path, language: str, spm: Path | None, codes: Path | None, moses: str | None = None
) -> Vocabulary:
    """With sentencepiece, or else with Moses and BPE `codes`."""
    pieces = list(_SPECIALS)
    for number, line in enumerate(read_lines(path), 1):
        piece, _, count = line.rstrip(" \t").removesuffix(" #fairseq:overwrite").rpartition(" ")
        if piece and count.isdecimal():
            pieces.append(piece)
        elif line.strip():
            raise Error(f"{path}, line {number}: expected a token and its count")
    segmenter: Segmenter
    if spm:
        segmenter = SentencePiece.read(spm)
    else:
        assert codes
        traces = {"escape": {"&apos;s", "&apos;", "&quot;", "&amp;"}, "dashes": {"@-@"}}
        shown = "+".join(option for option, marks in traces.items() if marks & set(pieces))
        is_normalised = {"„", "“", "”", "’"}.isdisjoint("".join(pieces))
        segmenter = MosesBpe.read(codes, language, moses or shown or "plain", is_normalised)
    vocabulary = Vocabulary(segmenter, [*pieces[2:4], *pieces[:2], *pieces[4:]])
    _check_segmenter(vocabulary, path)
    return vocabulary


def has_other_codes(vocabulary: Vocabulary) -> bool:
    """Other codes for the same language agree on the common words, and differ on the rest."""
    codes = vocabulary.segmenter
    return isinstance(codes, MosesBpe) and codes.share_foreign(vocabulary.pieces) > 0.05


def _check_segmenter(vocabulary: Vocabulary, path: Path) -> None:
    """A dictionary's common words come out whole from the tokeniser that it was made with."""
    common = [p for p in vocabulary.pieces[4:400] if p.lstrip("▁").isalpha() and len(p) > 3]
    is_marked = any(piece.startswith("▁") for piece in common)
    words = [piece for piece in common if piece.startswith("▁") or not is_marked]
    split = vocabulary.segmenter.split([word.lstrip("▁") for word in words])
    whole = sum(pieces == [word] for word, pieces in zip(words, split, strict=True))
    if len(words) >= 20 and whole < len(words) / 2:
        raise Error(
            f"{path} was not made with the tokeniser given for it: are the two tokenisers "
            "swapped, or --direct and --channel?"
        )


def _unpickle(path: Path) -> object:
    if not path.is_file():
        raise Error(f"there is no checkpoint {path}")
    allowed: list[Callable | tuple[Callable, str]] = [argparse.Namespace, collections.OrderedDict]
    allowed += [(_Record, name) for name in _RECORDS]
    try:
        with torch.serialization.safe_globals(allowed), warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a broken pickle can raise anything
        found = isinstance(error, pickle.UnpicklingError) and re.search(r"GLOBAL (\S+)", str(error))
        if found:
            raise Error(f"{path} is refused: loading it would run {found[1]}") from None
        raise Error(f"{path} is damaged or no checkpoint: {first_line(error)[:100]}") from None


def _as_dict(settings: object) -> dict[str, Any]:
    if isinstance(settings, argparse.Namespace):
        return vars(settings)
    return dict(settings) if isinstance(settings, dict) else {}


def _in_current_layout(weights: dict[str, Tensor]) -> Tensors:
    """Checkpoints from before 2020 numbered their norms and fused their attention projections."""
    current = Tensors()
    has_encoder = any(name.startswith("encoder.") for name in weights)
    for name, weight in weights.items():
        if match := re.fullmatch(r"(.*_attn)\.in_proj_(weight|bias)", name):
            for letter, third in zip("qkv", weight.chunk(3), strict=True):
                current[f"{match[1]}.{letter}_proj.{match[2]}"] = third
        elif match := re.fullmatch(r"(.*)\.layer_norms\.([012])\.(\w+)", name):
            norms = ["self_attn_layer_norm", "encoder_attn_layer_norm", "final_layer_norm"]
            norms = norms if has_encoder and name.startswith("decoder.") else norms[::2] * 2
            current[f"{match[1]}.{norms[int(match[2])]}.{match[3]}"] = weight
        else:
            current[name.replace("decoder.embed_out", "decoder.output_projection.weight")] = weight
    return current
