"""OPUS-MT models in Hugging Face's format, read without transformers."""

import re
from pathlib import Path

import torch

from nc.errors import Error
from nc.interop.hub import folder_of, read_json, read_weights, shape_of
from nc.interop.weights import blocks, order, reordered
from nc.models.config import Architecture
from nc.models.model import Model, with_weights
from nc.text.languages import Language
from nc.text.segmenters import SentencePiece
from nc.text.vocabulary import Vocabulary

_LEAST_SHARED = 0.5  # a joint vocabulary leaves out each side's rarest pieces


def convert(name: str, tag: str | None = None) -> Model:
    """`name` is a folder or a name on the hub. `tag` picks a multilingual model's output."""
    folder = folder_of(name)
    config = read_json(folder / "config.json")
    if config.get("model_type") != "marian":
        raise Error(f"{name} is a {config.get('model_type')} model, not a Marian one")
    has_own_target = (folder / "target_vocab.json").exists()
    source_pieces = _pieces(folder / "vocab.json")
    target_pieces = _pieces(folder / "target_vocab.json") if has_own_target else source_pieces
    source, source_ids = _vocabulary(
        folder / "source.spm", source_pieces, _tag(name, source_pieces, tag)
    )
    target, target_ids = _vocabulary(folder / "target.spm", target_pieces, None)

    theirs = read_weights(folder)
    try:
        shared = ("model.shared.weight", "model.decoder.embed_tokens.weight")
        encoder_table = "model.encoder.embed_tokens.weight"
        is_shared = config.get("share_encoder_decoder_embeddings", True)
        source_table = theirs.first_of(
            *shared[:is_shared], encoder_table, *shared, "lm_head.weight"
        )
        table = theirs.first_of(*shared[not is_shared :], "lm_head.weight", encoder_table)
        # Some published checkpoints tie the output to the table, and still hold a stale one.
        is_tied = config.get("tie_word_embeddings", True)
        output = table if is_tied else theirs["lm_head.weight"]
        shape = shape_of(config, name) | {
            "pre_norm": False,
            "activation": config.get("activation_function", "gelu").replace("swish", "silu"),
            "scale_embeddings": config.get("scale_embedding", False),
            "sinusoids": "marian",
            "start_id": target_ids.index(config["decoder_start_token_id"]),
            "tied_output": is_tied,
            "output_bias": True,
        }
        architecture = Architecture.parse(shape, name)
        has_bias = "final_logits_bias" in theirs
        bias = theirs["final_logits_bias"].flatten() if has_bias else torch.zeros(len(table))
        weights = blocks(theirs, "model.", architecture) | {
            "source_table": reordered(source_table, source_ids),
            "tokens.table": reordered(table, target_ids),
            "tokens.bias": reordered(bias, target_ids),
        }
    except (KeyError, ValueError, IndexError) as error:
        raise Error(f"{name} is not a Marian model that we can read: no {error}") from None
    if not is_tied:
        weights["tokens.output"] = reordered(output, target_ids)
    theirs.refuse_unread(name)

    about = folder / "tokenizer_config.json"
    settings = read_json(about) if about.exists() else {}
    named = settings.get("source_lang"), tag.strip("<>") if tag else settings.get("target_lang")
    # A model of a group, such as roa or mul, fits any of its languages.
    reads, writes = (None if Language.named(one).is_group else one for one in named)
    network = with_weights(architecture, source, target, weights, name)
    return Model(network, source, target, reads, writes)


def _tag(name: str, pieces: list[str], wanted: str | None) -> str | None:
    tags = [piece for piece in pieces if re.fullmatch(r">>\w+<<", piece)]
    tag = wanted and f">>{wanted.strip('<>')}<<"
    if tag and not tags:
        raise Error(f"{name} writes one language, and takes no tag")
    if tag not in tags and (tag or len(tags) > 1):
        choices = " ".join(one.strip("<>") for one in tags[:30])
        raise Error(
            f"{name} writes several languages: give --direct-tag or --channel-tag, of: {choices}"
        )
    return tag


def _pieces(path: Path) -> list[str]:
    ids = read_json(path)
    if set(ids.values()) != set(range(len(ids))) or not {"</s>", "<unk>"} <= ids.keys():
        raise Error(f"{path} is not a Marian vocabulary")
    return sorted(ids, key=ids.__getitem__)


def _vocabulary(spm: Path, pieces: list[str], tag: str | None) -> tuple[Vocabulary, list[int]]:
    """Also returns the old id of each piece. Ours go by frequency, and tc-big's don't."""
    segmenter = SentencePiece.read(spm)
    ranks = segmenter.ranks()
    if (share := len(ranks.keys() & set(pieces)) / len(ranks)) < _LEAST_SHARED:
        raise Error(
            f"the vocabulary has only {share:.0%} of {spm}'s pieces: they are of different models"
        )
    by_frequency = sorted(range(len(pieces)), key=lambda i: ranks.get(pieces[i], len(ranks)))
    ids = order(len(pieces), [pieces.index("</s>"), pieces.index("<unk>"), *by_frequency])
    return Vocabulary(segmenter, [pieces[i] for i in ids], tag), ids
