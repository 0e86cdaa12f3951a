"""Cutting text into subword pieces and joining them again, each scheme by its own library."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import sentencepiece

from nc.errors import Error, import_extra
from nc.text.languages import Language
from nc.text.lines import read_lines


class Segmenter(Protocol):
    model: bytes
    settings: dict[str, str]  # with `model`, all that `load_segmenter` needs

    def split(self, texts: Sequence[str], threads: int = 1) -> list[list[str]]: ...

    def join(self, pieces: list[str]) -> str: ...


class SentencePiece:
    def __init__(self, model: bytes) -> None:
        self.model = model
        self.settings = {"scheme": "sentencepiece"}
        self._processor = sentencepiece.SentencePieceProcessor()
        self._processor.load_from_serialized_proto(model)

    @classmethod
    def read(cls, path: Path) -> "SentencePiece":
        try:
            return cls(path.read_bytes())
        except (RuntimeError, ValueError):
            raise Error(f"{path} is not a sentencepiece model") from None

    @classmethod
    def train(cls, texts: Sequence[str], size: int) -> "SentencePiece":
        """BPE, since unigram training depends on the thread count. Any text survives it."""
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            normalization_rule_name="identity",
            byte_fallback=True,
            character_coverage=0.9995,
            max_sentence_length=1 << 16,
            bos_id=-1,
            eos_id=-1,
            minloglevel=2,
        )
        return cls(model.getvalue())

    def all_pieces(self) -> list[str]:
        """By their ids."""
        return self._processor.id_to_piece(list(range(self._processor.get_piece_size())))

    def pieces(self) -> list[str]:
        ids = range(self._processor.get_piece_size())
        return [self._processor.id_to_piece(i) for i in ids if not self._processor.is_unknown(i)]

    def ranks(self) -> dict[str, int]:
        """Its pieces are in the order of their frequency, as far as a model shows that."""
        return {piece: rank for rank, piece in enumerate(self.pieces())}

    def split(self, texts: Sequence[str], threads: int = 1) -> list[list[str]]:
        if len(texts) < 16:  # a list starts a thread, which costs more than a few sentences
            return [self._processor.encode(text, out_type=str) for text in texts]
        return self._processor.encode(list(texts), out_type=str, num_threads=threads)

    def join(self, pieces: list[str]) -> str:
        # A joint vocabulary has pieces that this model lacks, which it returns with their marks.
        return self._processor.decode_pieces(pieces).replace("▁", " ") if pieces else ""


class TokenizersBpe:
    """The same pieces as sentencepiece's, where a model comes with only a `tokenizer.json`."""

    def __init__(self, model: bytes) -> None:
        self.model = model
        self.settings = {"scheme": "tokenizers"}
        self._tokeniser = import_extra("tokenizers", "huggingface").Tokenizer.from_buffer(model)

    def split(self, texts: Sequence[str], threads: int = 1) -> list[list[str]]:
        return [self._tokeniser.encode(text).tokens for text in texts]

    def join(self, pieces: list[str]) -> str:
        return "".join(pieces).replace("▁", " ")


class MosesBpe:
    """Moses tokenisation and then subword-nmt codes, as the paper's released models use."""

    def __init__(
        self, codes: bytes, language: str, style: str = "plain", normalises: bool = False
    ) -> None:
        self.model = codes
        self.settings = {"scheme": "moses-bpe", "language": language, "style": style}
        moses = import_extra("sacremoses", "moses")
        self._normalise: Callable[[str], str] = str
        if normalises:
            self.settings["punctuation"] = "normalised"
            bare = moses.MosesPunctNormalizer(norm_quote_commas=False, norm_numbers=False)
            self._normalise = bare.normalize
        apply_bpe = import_extra("subword_nmt.apply_bpe", "moses")
        self._tokeniser = moses.MosesTokenizer(Language.named(language).code)
        self._detokeniser = moses.MosesDetokenizer(Language.named(language).code)
        self._options = {"escape": "escape" in style, "aggressive_dash_splits": "dashes" in style}
        self._bpe = apply_bpe.BPE(io.StringIO(codes.decode()))

    @classmethod
    def read(cls, path: Path, language: str, style: str, normalises: bool) -> "MosesBpe":
        rows = [line.strip(" ").split(" ") for line in read_lines(path) if line.strip(" ")]
        if len(rows) < 2 or any(len(row) not in (2, 3) for row in rows):
            raise Error(f"{path} is not a file of BPE codes, which has two pieces a line")
        # fastBPE writes the same merges as version 0.2 of subword-nmt, with a count after each.
        version = ["#version: 0.2"] if len(rows[0]) == 3 else []
        codes = "\n".join([*version, *(" ".join(row[:2]) for row in rows)])
        return cls(codes.encode(), language, style, normalises)

    def share_foreign(self, pieces: Sequence[str]) -> float:
        """How many of a dictionary's longer pieces no merge of these codes makes."""
        merged = {"".join(pair).removesuffix("</w>") for pair in self._bpe.bpe_codes}
        stems = (piece.removesuffix("@@") for piece in pieces)
        longer = [stem for stem in stems if len(stem) > 1 and stem.isalpha()]
        return sum(stem not in merged for stem in longer) / max(len(longer), 1)

    def split(self, texts: Sequence[str], threads: int = 1) -> list[list[str]]:
        words = (self._tokeniser.tokenize(self._normalise(text), **self._options) for text in texts)
        return [self._bpe.segment_tokens(sentence) for sentence in words]

    def join(self, pieces: list[str]) -> str:
        return self._detokeniser.detokenize(remove_bpe_marks(" ".join(pieces)).split())


def remove_bpe_marks(text: str) -> str:
    return text.replace("@@ ", "").removesuffix("@@")


def load_segmenter(settings: dict[str, str], model: bytes) -> Segmenter:
    if settings["scheme"] == "sentencepiece":
        return SentencePiece(model)
    if settings["scheme"] == "tokenizers":
        return TokenizersBpe(model)
    return MosesBpe(model, settings["language"], settings["style"], "punctuation" in settings)
