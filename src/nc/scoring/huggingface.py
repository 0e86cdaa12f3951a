"""Hugging Face models as sentence scorers. They work on text, and their own code never runs."""

import re
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from nc.backends import Backend
from nc.backends.int8 import calibration_ids, int8_linear, quantise
from nc.errors import Error, first_line, import_extra
from nc.models.network import ancestry
from nc.models.ops import log_softmax
from nc.scoring.prefix_tree import score_as_trees
from nc.scoring.scorer import SAMPLED_AMONG, Scorer, score_as_rows
from nc.text.batches import Forest, Padded, Ragged
from nc.text.languages import code_for
from nc.text.sentences import Pairs

_LANGUAGE_CODE = re.compile(r"[a-z]{2,3}_[A-Z][A-Za-z]{1,3}")
_WHOLE_SENTENCES = re.compile(r"(?s).*(?:[.!?](?=\s)|[。\n])")
_MOST_ROUNDING = 0.5  # the mean change of a log-probability that int8 may make
_PRODUCTS = F.linear, torch.addmm, int8_linear  # GPT-2 has the second


def load_scorer(
    name: str, role: str, prompt: str, languages: tuple[str, str], backend: Backend
) -> Scorer:
    """A sequence-to-sequence model as the channel, or a causal one as the LM."""
    scorer = _load(name, role, prompt, languages, backend)
    if backend.quantises(scorer.width) and not scorer.quantise():
        return _load(name, role, prompt, languages, backend)
    return scorer


def _load(
    name: str, role: str, prompt: str, languages: tuple[str, str], backend: Backend
) -> "_Pretrained":
    transformers = import_extra("transformers", "huggingface")
    transformers.logging.disable_progress_bar()
    is_channel = role == "channel"
    kind = transformers.AutoModelForSeq2SeqLM if is_channel else transformers.AutoModelForCausalLM
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if config.is_encoder_decoder != is_channel:
            needed = "sequence-to-sequence" if is_channel else "causal language"
            raise Error(f"{name} can't be the {role} model: that needs a {needed} model")
        tokeniser = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        # Not float16, in which T5 overflows.
        model = kind.from_pretrained(name, trust_remote_code=False, dtype=torch.float32)
    except Error:
        raise
    except Exception as error:  # the hub client and each file format have their own
        raise Error(f"cannot load {name} as the {role} model: {first_line(error)}") from None
    model.to(backend.device).eval().requires_grad_(False)
    if not is_channel:
        return LanguageModel(model, tokeniser, backend)
    if config.model_type == "fsmt" and tokeniser.get_src_vocab() != tokeniser.get_tgt_vocab():
        raise Error(
            f"{name} has two vocabularies, and its tokeniser uses one: `convert fairseq` reads it"
        )
    if config.model_type == "marian" and config.tie_word_embeddings:
        # Some published checkpoints hold a stale output table, which transformers would use.
        model.lm_head.weight = model.get_decoder().embed_tokens.weight
    if tags := language_tags(tokeniser):
        tokeniser.tgt_lang, tokeniser.src_lang = (code_for(one, tags, name) for one in languages)
    return ChannelModel(model, tokeniser, prompt, backend)


def language_tags(tokeniser: Any) -> dict[str, str]:
    """A multilingual model's token for each of its language codes: mBART's, NLLB's or M2M-100's."""
    if not hasattr(tokeniser, "set_tgt_lang_special_tokens"):
        return {}
    codes = filter(
        _LANGUAGE_CODE.fullmatch, [*tokeniser.all_special_tokens, *tokeniser.get_added_vocab()]
    )
    return getattr(tokeniser, "lang_code_to_token", None) or {code: code for code in codes}


class _BackendLinear(TorchFunctionMode):
    """Sends a model's matrix products to the backend, which is faster on some CPUs."""

    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self._call = backend.call

    def __torch_function__(
        self, function: Any, types: Any, inputs: Any = (), keywords: Any = None
    ) -> Any:
        if function in _PRODUCTS and not keywords:
            return self._call(function, *inputs)
        return function(*inputs, **keywords or {})


class _Tokeniser:
    """One way of calling a Hugging Face tokeniser."""

    _lock = threading.Lock()  # tokenisers change their own state during a call

    def __init__(
        self, tokeniser: Any, field: str = "text", prompt: str = "", end: int | None = None
    ) -> None:
        """With an `end`, that token takes the place of the tokeniser's own special ones."""
        self._tokeniser, self._field, self._prompt = tokeniser, field, prompt
        self._specials = set(tokeniser.all_special_ids) - {tokeniser.unk_token_id}
        self._ending = [] if end is None else [end]

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        if not texts:
            return []
        with self._lock:
            encoded = self._tokeniser(
                **{self._field: [self._prompt + text for text in texts]},
                add_special_tokens=not self._ending,
                split_special_tokens=True,  # a `</s>` in a user's sentence is text
                return_special_tokens_mask=True,
                verbose=False,
            )
            rows = zip(encoded["input_ids"], encoded["special_tokens_mask"], strict=True)
            return [[*self._as_text(*row), *self._ending] for row in rows]

    def _as_text(self, ids: list[int], is_added: list[int]) -> Iterator[int]:
        """T5's vocabulary spells `</s>` with its real token, whatever it is asked."""
        for token, is_own in zip(ids, is_added, strict=True):
            if token in self._specials and not is_own:
                letters = self._tokeniser.convert_ids_to_tokens(token)
                yield from self._tokeniser.convert_tokens_to_ids(list(letters))
            else:
                yield token

    def pieces(self, ids: Sequence[int]) -> list[str]:
        with self._lock:
            return self._tokeniser.convert_ids_to_tokens(list(ids))


class _Pretrained(Scorer):
    def __init__(self, role: str, model: Any, predicts: _Tokeniser, backend: Backend) -> None:
        super().__init__(role)
        self._model, self._predicts, self._backend = model, predicts, backend
        config = model.config.get_text_config(decoder=True)
        self.limit = min(getattr(config, "max_position_embeddings", 0) or self.limit, self.limit)
        self._tokens_at_once = backend.pretrained_logits_at_once // config.vocab_size
        self._size, self.width = model.get_input_embeddings().weight.shape
        backend.expect(self.width)

    def quantise(self) -> bool:
        """Whether the model is still of use. Its own code may reach for a float weight."""
        [ending] = self._predicts.encode(["."])  # the last tokens have the largest states
        ids = Ragged.of([[*words, *ending] for words in calibration_ids(self._size)])
        score = partial(self._score, ids, ids, np.arange(len(ids)))
        exact = quantise(self._model, score, self._model.get_output_embeddings())
        try:
            return bool(np.abs(score() - exact).mean() < _MOST_ROUNDING)
        except (RuntimeError, NotImplementedError):
            return False

    def pieces(self, ids: Sequence[int]) -> list[str]:
        return self._predicts.pieces(ids)

    def _log_probs(self, **inputs: Tensor) -> Tensor:
        inputs = {name: tensor.to(self._backend.device) for name, tensor in inputs.items()}
        with _BackendLinear(self._backend):
            return log_softmax(self._model(**inputs, use_cache=False).logits)


class ChannelModel(_Pretrained):
    def __init__(self, model: Any, tokeniser: Any, prompt: str, backend: Backend) -> None:
        super().__init__("channel", model, _Tokeniser(tokeniser, "text_target"), backend)
        self._reads = self._counts = _Tokeniser(tokeniser)
        if prompt.strip():
            self._reads = _Tokeniser(tokeniser, prompt=f"{prompt.strip()} ")

    def ids(self, pairs: Pairs) -> tuple[Ragged | None, Ragged]:
        return pairs.targets.ids(self._reads), pairs.source_ids(self._predicts)

    def lengths(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        return pairs.source_ids(self._predicts).lengths(), pairs.targets.ids(self._counts).lengths()

    def _score(self, read: Ragged | None, predicted: Ragged, owners: np.ndarray) -> np.ndarray:
        def score(read: Padded, predicted: Padded) -> Tensor:
            labels = predicted.ids.masked_fill(~predicted.mask, -100)
            log_probs = self._log_probs(
                input_ids=read.ids,
                attention_mask=read.mask.long(),
                decoder_input_ids=self._shifted(labels),
            )
            return _picked(log_probs, predicted.ids)

        assert read
        return score_as_rows(read, predicted, self._tokens_at_once, score)

    def _shifted(self, labels: Tensor) -> Tensor:
        if shift := getattr(self._model, "prepare_decoder_input_ids_from_labels", None):
            return shift(labels)
        config = self._model.config
        previous = F.pad(labels[:, :-1], (1, 0), value=config.decoder_start_token_id)
        return previous.masked_fill(previous == -100, config.pad_token_id)


class LanguageModel(_Pretrained):
    """Scores a sentence between the model's start and end tokens."""

    def __init__(self, model: Any, tokeniser: Any, backend: Backend) -> None:
        end = tokeniser.eos_token_id
        super().__init__("lm", model, _Tokeniser(tokeniser, end=end), backend)
        own, bare = (tokeniser("a", add_special_tokens=one)["input_ids"] for one in (True, False))
        usual = end if tokeniser.bos_token_id is None else tokeniser.bos_token_id
        self._start = own[0] if own[: len(bare)] != bare else usual
        if end is None or not self._is_causal():
            raise Error(
                f"{model.name_or_path} can't be the lm model: that needs a causal language model"
            )
        self._takes_trees, self._tokeniser, self._end = self._reads_trees_rightly(), tokeniser, end

    def samples(self, count: int, tokens: int) -> list[str]:
        starts = torch.full((count, 1), self._start, device=self._backend.device)
        with _BackendLinear(self._backend):
            drawn = self._model.generate(
                starts,
                attention_mask=torch.ones_like(starts),
                do_sample=True,
                top_k=SAMPLED_AMONG,
                max_new_tokens=tokens,
                pad_token_id=self._end,
            )
        texts = self._tokeniser.batch_decode(drawn, skip_special_tokens=True)
        return [whole[0] for text in texts if (whole := _WHOLE_SENTENCES.match(text))]

    def ids(self, pairs: Pairs) -> tuple[Ragged | None, Ragged]:
        return None, pairs.targets.ids(self._predicts)

    def lengths(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        return pairs.source_ids(self._predicts).lengths(), self.ids(pairs)[1].lengths()

    def _score(self, read: Ragged | None, predicted: Ragged, owners: np.ndarray) -> np.ndarray:
        return self._as_trees(predicted, owners) if self._takes_trees else self._as_rows(predicted)

    def _as_rows(self, sequences: Ragged) -> np.ndarray:
        def score(read: Padded, predicted: Padded) -> Tensor:
            everything = torch.ones_like(read.ids)
            log_probs = self._log_probs(input_ids=read.ids, attention_mask=everything)
            return _picked(log_probs, predicted.ids)

        previous = Ragged(np.roll(sequences.values, 1), sequences.starts)
        previous.values[previous.starts[:-1]] = self._start
        return score_as_rows(previous, sequences, self._tokens_at_once, score)

    def _as_trees(self, sequences: Ragged, groups: np.ndarray) -> np.ndarray:
        def score(forest: Forest, rows: np.ndarray) -> Tensor:
            forest = forest.to(self._backend.device)
            log_probs = self._log_probs(
                input_ids=forest.tokens,
                position_ids=forest.depths,
                attention_mask=(~ancestry(forest)).float() * torch.finfo(torch.float32).min,
            )
            return log_probs.flatten(0, 1)[forest.edge_nodes, forest.edge_tokens]

        return score_as_trees(sequences, groups, self._start, self._tokens_at_once, score)

    def _is_causal(self) -> bool:
        """A masked LM also loads as a causal one, and would then see what it has to predict."""
        log_probs = self._as_rows(Ragged.of([(5, 6, 7, 8), (5, 9, 10, 11)]))
        return abs(log_probs[0] - log_probs[4]) < 1e-3

    def _reads_trees_rightly(self) -> bool:
        """Models with ALiBi, recurrence or sliding windows ignore or reject a tree's mask."""
        config = self._model.config.get_text_config(decoder=True)
        if any(getattr(config, name, None) for name in ("sliding_window", "window_size")):
            return False
        probe = Ragged.of([(5, 6, 7, 8, 9), (5, 6, 10, 11, 12), (5, 13, 14, 15, 16)])
        try:
            as_trees = self._as_trees(probe, np.zeros(len(probe), int))
        except (RuntimeError, TypeError, ValueError, IndexError):
            return False
        return np.allclose(as_trees, self._as_rows(probe), atol=2e-4, rtol=0)


def _picked(log_probs: Tensor, tokens: Tensor) -> Tensor:
    return log_probs.gather(-1, tokens.to(log_probs.device)[..., None])[..., 0]
