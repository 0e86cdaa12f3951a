"""NLLB-200 and M2M-100 in Hugging Face's format. One checkpoint translates in both directions."""

import json
from pathlib import Path
from typing import Any

from nc.errors import Error, first_line, import_extra
from nc.interop.hub import folder_of, read_json, read_weights, shape_of
from nc.interop.weights import blocks, final_norms, order
from nc.models.config import Architecture
from nc.models.model import Model, with_weights
from nc.scoring.huggingface import language_tags
from nc.text.languages import code_for
from nc.text.segmenters import Segmenter, SentencePiece, TokenizersBpe
from nc.text.vocabulary import Vocabulary

_TABLES = ("model.shared", "model.encoder.embed_tokens", "model.decoder.embed_tokens", "lm_head")


def convert(name: str, source_language: str, target_language: str) -> Model:
    folder = folder_of(name)
    config = read_json(folder / "config.json")
    if config.get("model_type") != "m2m_100":
        raise Error(f"{name} is a {config.get('model_type')} model, not a dense NLLB or M2M-100")
    if not config.get("tie_word_embeddings", True):
        raise Error(f"{name} has untied embeddings, which is not supported")
    tokeniser = _tokeniser(folder)
    tags = language_tags(tokeniser)
    source_tag, target_tag = (
        tags[code_for(one, tags, name)] for one in (source_language, target_language)
    )
    theirs = read_weights(folder)
    try:
        table = theirs.first_of(*(f"{one}.weight" for one in _TABLES))
        ids = order(len(table), [tokeniser.eos_token_id, tokeniser.unk_token_id])
        shape = shape_of(config, name) | {
            "activation": config.get("activation_function", "relu").replace("swish", "silu"),
            "scale_embeddings": config.get("scale_embedding", True),
            "start_id": ids.index(config.get("decoder_start_token_id", 2)),
            "tied_source": True,
        }
        architecture = Architecture.parse(shape, name)
        weights = blocks(theirs, "model.", architecture) | final_norms(theirs, "model.")
    except (KeyError, ValueError) as error:
        raise Error(f"{name} is not a model that we can read: no {error}") from None
    theirs.refuse_unread(name)

    pieces: dict[str, None] = {}  # the table has rows that no token uses
    for i, piece in zip(ids, tokeniser.convert_ids_to_tokens(ids), strict=True):
        pieces[f"madeupword{i:06}" if piece is None or piece in pieces else piece] = None
    segmenter = _segmenter(folder, tokeniser)
    source, target = (Vocabulary(segmenter, list(pieces), tag) for tag in (source_tag, target_tag))
    network = with_weights(
        architecture, source, target, weights | {"tokens.table": table[ids]}, name
    )
    return Model(network, source, target, source_language, target_language)


def _tokeniser(folder: Path) -> Any:
    transformers = import_extra("transformers", "huggingface")
    try:
        return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # each file format has its own
        raise Error(f"cannot read the tokeniser in {folder}: {first_line(error)}") from None


def _segmenter(folder: Path, tokeniser: Any) -> Segmenter:
    if (file := folder / "sentencepiece.bpe.model").exists():
        return SentencePiece.read(file)
    # Without its added tokens and its template, a tag in a user's sentence is text.
    bare: dict[str, Any] = {
        "added_tokens": [],
        "post_processor": None,
        "truncation": None,
        "padding": None,
    }
    return TokenizersBpe(
        json.dumps(json.loads(tokeniser.backend_tokenizer.to_str()) | bare).encode()
    )
