"""Hugging Face models as sentence scorers. They work on text, and their own code never runs."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from nc import limits
from nc.errors import Error, first_line, import_extra
from nc.models.ops import linear, log_softmax
from nc.search.hypothesis import Pair
from nc.search.prefix_tree import Forest, score_as_trees
from nc.search.protocols import SentenceScorer
from nc.search.scorers import Ids, score_as_rows
from nc.text.batches import Padded

_LOGITS_AT_ONCE = {"cpu": 1 << 25, "cuda": 1 << 28}


def load_scorer(name: str, role: str, prompt: str, device: torch.device) -> SentenceScorer:
    """A sequence-to-sequence model as the channel, or a causal one as the LM."""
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
    model.to(device).eval().requires_grad_(False)
    return (
        ChannelModel(model, tokeniser, prompt)
        if is_channel
        else LanguageModel(model, tokeniser, name)
    )


class _OurLinear(TorchFunctionMode):
    """Sends a model's matrix products through `linear`, which is twice as fast on some CPUs."""

    def __torch_function__(
        self, function: Any, types: Any, inputs: Any = (), keywords: Any = None
    ) -> Any:
        if function is torch.addmm and not keywords and inputs[0].dim() == 1:  # as GPT-2 has them
            bias, x, weight = inputs
            return linear(x, weight.T, bias)
        return (linear if function is torch.nn.functional.linear else function)(
            *inputs, **keywords or {}
        )


class _Pretrained:
    def __init__(self, model: Any, tokeniser: Any) -> None:
        self._model, self._tokeniser = model, tokeniser
        config = model.config.get_text_config(decoder=True)
        self._limit = getattr(config, "max_position_embeddings", None) or limits.SEQUENCE_TOKENS
        self._limit = min(self._limit, limits.SEQUENCE_TOKENS)
        self._tokens_at_once = _LOGITS_AT_ONCE[model.device.type] // config.vocab_size
        self._lock = threading.Lock()  # tokenisers change their own state during a call
        self._encode = lru_cache(1 << 14)(self._encode_anew)

    def _ids(self, pair: Pair) -> tuple[Ids, Ids]:
        """What the model reads and what it predicts."""
        raise NotImplementedError

    def _logits(self, **inputs: Tensor) -> Tensor:
        with _OurLinear():
            return self._model(**inputs, use_cache=False).logits

    def _encode_anew(self, text: str, field: str = "text", specials: bool = True) -> Ids:
        with self._lock:
            # A `</s>` in a user's sentence is text.
            options = {
                "add_special_tokens": specials,
                "split_special_tokens": True,
                "verbose": False,
            }
            return tuple(self._tokeniser(**{field: text}, **options)["input_ids"])

    def tokens(self, pair: Pair) -> list[str]:
        predicted = list(self._ids(pair)[1])
        with self._lock:
            return self._tokeniser.convert_ids_to_tokens(predicted)

    def fits(self, pair: Pair) -> bool:
        return max(map(len, self._ids(pair))) <= self._limit

    def _distinct(self, pairs: Sequence[Pair]) -> dict[tuple[Ids, Ids], Pair]:
        if not all(map(self.fits, pairs)):
            raise Error(
                f"a sentence is over the {self._limit} tokens that {self._model.name_or_path} "
                "takes: lower usual_length.tokens in system.toml"
            )
        return {self._ids(pair): pair for pair in pairs}


class ChannelModel(_Pretrained):
    def __init__(self, model: Any, tokeniser: Any, prompt: str) -> None:
        super().__init__(model, tokeniser)
        self._prompt = f"{prompt.strip()} " if prompt.strip() else ""

    def token_log_probs(self, pairs: Sequence[Pair]) -> list[list[float]]:
        examples = list(self._distinct(pairs))
        read, predicted = zip(*examples, strict=True)
        scored = score_as_rows(read, predicted, self._tokens_at_once, self._score)
        found = dict(zip(examples, scored, strict=True))
        return [found[self._ids(pair)] for pair in pairs]

    def _score(self, read: Padded, predicted: Padded) -> Tensor:
        read, predicted = read.to(self._model.device), predicted.to(self._model.device)
        labels = predicted.ids.masked_fill(~predicted.mask, -100)
        logits = self._logits(
            input_ids=read.ids,
            attention_mask=read.mask.long(),
            decoder_input_ids=self._model.prepare_decoder_input_ids_from_labels(labels),
        )
        return _picked(logits, predicted.ids)

    def lengths(self, pair: Pair) -> tuple[int, int]:
        return len(self._ids(pair)[1]), len(self._encode(pair.target.text))

    def _ids(self, pair: Pair) -> tuple[Ids, Ids]:
        return self._encode(self._prompt + pair.target.text), self._encode(
            pair.source.text, "text_target"
        )


class LanguageModel(_Pretrained):
    """Scores a sentence between the model's start and end tokens."""

    def __init__(self, model: Any, tokeniser: Any, name: str) -> None:
        super().__init__(model, tokeniser)
        self._end = tokeniser.eos_token_id
        self._start = self._end if tokeniser.bos_token_id is None else tokeniser.bos_token_id
        if self._end is None or not self._is_causal():
            raise Error(f"{name} can't be the lm model: that needs a causal language model")
        self._takes_trees = self._reads_trees_rightly()

    def token_log_probs(self, pairs: Sequence[Pair]) -> list[list[float]]:
        distinct = self._distinct(pairs)
        sequences = [predicted for _, predicted in distinct]
        if self._takes_trees:
            scored = self._as_trees(sequences, [pair.source.text for pair in distinct.values()])
        else:
            scored = self._as_rows(sequences)
        found = dict(zip(distinct, scored, strict=True))
        return [found[self._ids(pair)] for pair in pairs]

    def lengths(self, pair: Pair) -> tuple[int, int]:
        return len(self._encode(pair.source.text, specials=False)) + 1, len(self._ids(pair)[1])

    def _ids(self, pair: Pair) -> tuple[Ids, Ids]:
        return (), (*self._encode(pair.target.text, specials=False), self._end)

    def _as_rows(self, sequences: Sequence[Ids]) -> list[list[float]]:
        def score(read: Padded, predicted: Padded) -> Tensor:
            ids = read.ids.to(self._model.device)
            logits = self._logits(input_ids=ids, attention_mask=torch.ones_like(ids))
            return _picked(logits, predicted.ids.to(ids.device))

        previous = [(self._start, *ids[:-1]) for ids in sequences]
        return score_as_rows(previous, sequences, self._tokens_at_once, score)

    def _as_trees(self, sequences: Sequence[Ids], groups: Sequence[str]) -> list[list[float]]:
        def score(forest: Forest) -> Tensor:
            logits = self._logits(
                input_ids=forest.tokens,
                position_ids=forest.depths,
                attention_mask=torch.where(forest.visible, 0.0, torch.finfo(torch.float32).min),
            )
            return log_softmax(logits.flatten(0, 1))[forest.edge_nodes, forest.edge_tokens[:, 0]]

        tokens, device = self._tokens_at_once, self._model.device
        return score_as_trees(sequences, groups, self._start, tokens, device, score)

    def _is_causal(self) -> bool:
        """A masked LM also loads as a causal one, and would then see what it has to predict."""
        one, other = self._as_rows([(5, 6, 7, 8), (5, 9, 10, 11)])
        return abs(one[0] - other[0]) < 1e-3

    def _reads_trees_rightly(self) -> bool:
        """Models with ALiBi, recurrence or sliding windows ignore or reject a tree's mask."""
        if getattr(self._model.config.get_text_config(decoder=True), "sliding_window", None):
            return False
        probe = [(5, 6, 7, 8, 9), (5, 6, 10, 11, 12), (5, 13, 14, 15, 16)]
        try:
            as_trees = torch.tensor(self._as_trees(probe, [""] * len(probe)))
        except (RuntimeError, TypeError, ValueError, IndexError):
            return False
        return torch.allclose(as_trees, torch.tensor(self._as_rows(probe)), atol=2e-4, rtol=0)


def _picked(logits: Tensor, tokens: Tensor) -> Tensor:
    return log_softmax(logits).gather(-1, tokens[..., None])[..., 0]
