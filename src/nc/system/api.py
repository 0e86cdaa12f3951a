"""The public API: a system of models that translates, reranks and scores."""

import itertools
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nc import limits
from nc.backends import Precision, choose_backend
from nc.corpus.formats import on_disk, read_glossary, read_side, read_units, refuse_overwriting
from nc.corpus.tables import Side
from nc.decoding.arbiter import Arbiter
from nc.decoding.decoder import Decoder, Engine
from nc.decoding.inputs import (
    Candidate,
    Input,
    check_paired,
    checked_candidates,
    checked_lines,
    checked_numbers,
)
from nc.decoding.options import DecodingOptions, ScoringOptions
from nc.decoding.protected import Protector
from nc.decoding.recalling import Recaller
from nc.decoding.routing import Router
from nc.decoding.vouching import MemoryScorer
from nc.documents.document import Document
from nc.documents.files import Progress, Summary, translate_document, translate_lines
from nc.documents.formats import InputFormat, format_of
from nc.documents.guessing import LINE_READERS, guessed
from nc.errors import Error
from nc.memory.units import Memory
from nc.models.config import ROLES, Role
from nc.protection.glossary import Glossary, reversed_terms
from nc.protection.inflection import inflection_of
from nc.scoring.own import ModelScorer
from nc.selection.choice import Translation
from nc.selection.features import FeatureSet, Normalisation
from nc.selection.weights import Weights
from nc.system.candidates import file_features, require_features, scored_lists
from nc.system.config import FILE, SystemConfig, located
from nc.system.models import Models, find_model
from nc.text.languages import Language
from nc.text.lines import clean
from nc.text.sentences import Pairs

log = logging.getLogger(__name__)

TokenScores = list[tuple[str, float]]
Terms = Mapping[str, str] | str | Path  # a glossary, or its file
Units = Memory | str | Path | Iterable[str | Path | tuple[str, str]]  # or files of them


class System:
    def __init__(
        self,
        config: SystemConfig,
        models: Models,
        folder: Path = Path(),
        terms: Mapping[str, str] | None = None,
    ) -> None:
        """`terms` are the glossary that it always keeps to."""
        self.config, self.models, self.folder, self._terms = config, models, folder, terms or {}
        self._is_general = False  # which `tune` doesn't reach, so it gives no advice
        self._said: set[str] = set()
        self._memory: tuple[object, Memory] | None = None
        self._latest: tuple[str, Decoder] | None = None  # by its options
        self._inflections = list(map(inflection_of, self.languages))
        # The latest glossary, since a program tends to give the same one in each call.
        self._indexed: tuple[Mapping[str, str], Glossary] = {}, Glossary({}, self._inflections)

    @classmethod
    def load(
        cls,
        folder: str | Path | SystemConfig | None = None,
        device: str | torch.device = "auto",
        *,
        threads: int | None = None,
        precision: Precision | None = None,
        cuda_graphs: bool = True,
        plain: bool = False,
        channel: str | Path | None = None,
        lm: str | Path | None = None,
        channel_prompt: str = "",
        source_language: str | None = None,
        target_language: str | None = None,
        reverse: bool = False,
    ) -> "System":
        """Load a system's folder, by default the bundled German to English one.

        `channel` and `lm` replace its own: each is one of our model files, another system's
        folder, or a Hugging Face name or folder. `precision` is float16 on CUDA; on a CPU it is
        int8 for wide models, else float32. `plain` runs on plain PyTorch, without what makes a
        device fast. `reverse` gives the `reversed` system, as does naming its languages the
        other way round.
        """
        if isinstance(folder, SystemConfig):
            config, folder = folder, Path()
        else:
            folder = located(folder)
            config = SystemConfig.read(folder)
        if config.is_other_way(source_language, target_language):
            reverse, source_language, target_language = True, target_language, source_language
        languages = {"source_language": source_language, "target_language": target_language}
        backend = choose_backend(device, threads, precision, cuda_graphs, plain, config.precision)
        replaced: dict[Role, str | Path | None] = {"channel": channel, "lm": lm}

        def as_asked(config: SystemConfig) -> SystemConfig:
            for role, name in replaced.items():
                prompt = channel_prompt if role == "channel" else ""
                config = config.with_model(role, find_model(name, role, prompt)) if name else config
            changes = languages | {"general": config.general and as_asked(config.general)}
            return config.model_copy(update={key: one for key, one in changes.items() if one})

        config = as_asked(config)
        system = cls(config, Models.load(config, folder, backend), folder, config.terms(folder))
        return system.reversed() if reverse else system

    @classmethod
    def of_scorers(cls, **options: Any) -> "System":
        """Just a `channel` and an `lm`, which is enough to `rerank` and `score`."""
        return cls.load(SystemConfig(), **options)

    @property
    def files(self) -> list[Path]:
        return [self.folder / FILE, *self.config.paths(self.folder)]

    @property
    def languages(self) -> tuple[Language, Language]:
        config = self.config
        return Language.named(config.source_language), Language.named(config.target_language)

    @property
    def sides(self) -> list[Side]:
        """Its two languages, as the readers of corpora take them."""
        return self.config.sides

    def decoder(
        self,
        glossary: Terms | None = None,
        input_format: str = "lines",
        memory: Units | None = None,
        **options: Any,
    ) -> Decoder:
        """What `translate` calls, to be called again and again with the same options."""
        parsed = DecodingOptions.over(self.config.search, options)
        features = self.models.feature_set(parsed.models, parsed.mode, not parsed.unnormalised)
        weights = self._weights(features, parsed)
        if "direct" not in weights.features:
            raise Error("the direct weight must be above 0: the direct model proposes the tokens")
        if input_format not in LINE_READERS:
            raise Error("`input_format=` is lines or plain here: `translate_file` takes documents")
        models = self.models.unquantised if parsed.mode == "exact" else self.models
        direct = ModelScorer("direct", models.direct[:1], models.backend)
        engine = Engine(
            models.scorers(features, weights),
            models.backend,
            self._protector,
            Arbiter(direct, channel := models.others.get("channel"), models.backend),
            self.config.weights_of(features.direct),
        )
        read = LINE_READERS[input_format]
        terms = self._terms_with(glossary, parsed.protect)
        units = None if memory is None else self.memory(memory)
        recalling = (
            (Recaller(units, self._protector, guessed), MemoryScorer(units, direct, channel))
            if units
            else None
        )
        general = self._general and (
            self._general[0],
            self._general[1].decoder(terms, input_format, units, **options),
        )
        return Decoder(engine, weights, parsed, self._glossary(terms), read, general, recalling)

    def memory(self, units: Units, encoding: str = "utf-8") -> Memory:
        """A translation memory of files or pairs. Files are read again only once they change."""
        if isinstance(units, Memory):
            return units
        if isinstance(units, Mapping):
            units = list(units.items())
        if not isinstance(units, str | os.PathLike | Iterable):
            raise Error("`memory=` takes files, or pairs of texts")
        given: list[Any] = [units] if isinstance(units, str | os.PathLike) else list(units)
        files = {i: Path(one) for i, one in enumerate(given) if isinstance(one, str | os.PathLike)}
        stats = [on_disk(file).stat() for file in files.values()]
        key = given, encoding, [(one.st_ino, one.st_size, one.st_mtime_ns) for one in stats]
        if not (latest := self._memory) or latest[0] != key:
            streams = (
                read_units(files[i], self.sides, encoding) if i in files else [one]
                for i, one in enumerate(given)
            )
            self._memory = latest = key, Memory(itertools.chain.from_iterable(streams))
        return latest[1]

    def translate(self, lines: Iterable[str | Input], **options: Any) -> list[Translation]:
        """One translation for each line, in order. Keywords are named as `decode`'s flags are."""
        if options.get("glossary") is not None or options.get("memory") is not None:
            return self.decoder(**options)(lines)  # either may have changed since the last call
        if not (latest := self._latest) or latest[0] != repr(options):
            self._latest = latest = repr(options), self.decoder(**options)
        return latest[1](lines)

    def translate_file(
        self,
        source: str | Path,
        target: str | Path,
        *,
        input_format: InputFormat | None = None,
        encoding: str = "utf-8",
        any_language: bool = False,
        progress: Progress | None = None,
        **options: Any,
    ) -> Summary:
        """Write `source` to `target` with its text translated, and return how much that was.

        Its ending says its format, and any other file is lines. Keywords are as for `translate`.
        `progress` is called now and then with the passages that are done, and their total.
        """
        source, target = Path(source), Path(target)
        format = format_of(source, target, input_format)
        given = options.get("memory")
        memories = given if isinstance(given, list | tuple) else [given]
        named = [one for one in (*memories, options.get("glossary")) if isinstance(one, str | Path)]
        refuse_overwriting(target, [source, *self.files, *map(Path, named)])
        size = self.models.backend.lines_at_once
        if format == "lines" or format == "plain":
            lines = read_side(source, self.sides[0], encoding)
            return translate_lines(
                lines, target, self.decoder(input_format=format, **options), size, progress
            )
        decoder = self.decoder(**options)
        if not decoder.options.protect or decoder.options.explain or decoder.options.nbest:
            raise Error(
                "a document takes one protected translation of each passage, with no explanation: "
                "give `input_format=lines` to read it as lines"
            )
        document = Document(*self.languages)
        return translate_document(
            source, target, format, document, decoder, size, encoding, any_language, progress
        )

    def rerank(
        self,
        sources: Iterable[str],
        candidates: Iterable[Iterable[str | Candidate]],
        feature_weights: Mapping[str, float] | None = None,
        log_probs: Sequence[str] | None = None,
        **options: Any,
    ) -> list[Translation]:
        """The best of each source's candidates. Its `nbest` has all of them, best first.

        `log_probs` names the candidates' features that are to be divided by length.
        """
        parsed = ScoringOptions.parse(options)
        sources, offers = checked_lines(sources, "source"), checked_candidates(candidates)
        check_paired(sources, offers, "candidate lists")
        if self._general:
            return self._routed("rerank", sources, offers, feature_weights, log_probs, **options)
        if not any(offers):
            return [Translation("", 0.0, {}, nbest=[Translation("", 0.0, {})]) for _ in offers]
        features = self.models.feature_set(parsed.models, normalised=not parsed.unnormalised)
        given = checked_numbers(feature_weights or {}, "`feature_weights=`")
        weights = self.reranking_weights(features, offers, parsed, given, log_probs)
        self._say_once(logging.INFO, f"reranking with {weights.as_flags()}")
        lists = scored_lists(sources, offers, self.models.scorers(features, weights), self.models)
        return lists.shortlist(weights, None).translations(weights, limits.CANDIDATES, indexed=True)

    def score(
        self, sources: Iterable[str], targets: Iterable[str]
    ) -> list[dict[str, float | None]]:
        """Each model's log-probability of each pair, or None where it is too long for the model."""
        return [
            {name: sum(p for _, p in tokens) if tokens else None for name, tokens in models.items()}
            for models in self.score_tokens(sources, targets)
        ]

    def score_tokens(
        self, sources: Iterable[str], targets: Iterable[str], models: str | None = None
    ) -> list[dict[str, TokenScores | None]]:
        """As `score`, but each token that a model predicts, with its log-probability."""
        sources, targets = checked_lines(sources, "source"), checked_lines(targets, "target")
        check_paired(sources, targets, "targets")
        if self._general:
            return self._routed("score_tokens", sources, targets, models)
        pairs = Pairs.of(list(map(clean, sources)), list(map(clean, targets)))
        exact = self.models.unquantised
        scorers = exact.scorers(exact.feature_set(models))
        scored: list[dict[str, TokenScores | None]] = [dict.fromkeys(scorers) for _ in sources]
        for name, scorer in scorers.items():
            rows, (_, predicted) = np.flatnonzero(scorer.fits(pairs)), scorer.ids(pairs)
            found = scorer.in_batches(pairs.take(rows), exact.backend)
            for row, log_probs in zip(rows.tolist(), found, strict=True):
                scored[row][name] = list(zip(scorer.pieces(predicted[row]), log_probs, strict=True))
        return scored

    @property
    def can_reverse(self) -> bool:
        return isinstance(self.models.others.get("channel"), ModelScorer)

    def reversed(self) -> "System":
        """The system for the other direction: its direct and channel models change places."""
        return self._reversed

    @cached_property
    def _reversed(self) -> "System":
        terms = reversed_terms(self._terms)
        return System(self.config.reversed(), self.models.reversed(), self.folder, terms)

    def with_weights(self, tuned: Mapping[FeatureSet, Weights]) -> "System":
        return System(self.config.with_weights(tuned), self.models, self.folder, self._terms)

    def reranking_weights(
        self,
        features: FeatureSet,
        offers: Sequence[Sequence[Candidate]],
        options: ScoringOptions,
        given: Mapping[str, float],
        log_probs: Sequence[str] | None = None,
    ) -> Weights:
        """The system's own weights, or those that it has tuned on such candidates."""
        kinds = file_features(offers, log_probs)
        tuned = self.config.weights.get(features.with_file.name)
        needed = tuned.without_zeros().features.keys() - set(ROLES) if tuned else set()
        if tuned and (needed <= kinds.keys() or not self.config.is_tuned(features)):
            features = features.with_file
            require_features(sorted(needed - given.keys()), kinds)
            if log_probs is None:
                kinds |= {name: tuned.normalisation_of(name) for name in needed & kinds.keys()}
        elif not (self.models.direct or given):  # the engine's own takes the direct model's place
            given = {name: 1.0 for name in ("F0", "log_prob") if name in kinds}
        require_features((name for name, weight in given.items() if weight), kinds)
        return self._weights(features, options, given, kinds)

    def _weights(
        self,
        features: FeatureSet,
        options: ScoringOptions,
        of_file: Mapping[str, float] | None = None,
        kinds: Mapping[str, Normalisation] | None = None,
    ) -> Weights:
        """The stored weights with those that were given laid over them, less any that are 0."""
        for role in ROLES[1:]:
            if getattr(options, f"{role}_weight") and role not in features.roles:
                raise Error(f"there is a {role} weight, but {features.name} has no such model")
        given = options.overrides(features.roles) | dict(of_file or {})
        if not self.config.is_tuned(features) and set(features.roles) - {"direct", *given}:
            advice = f"{features.name} is untuned: `noisy-channel tune` finds its weights"
            self._say_once(logging.WARNING, advice)
        weights = self.config.weights_of(features, kinds).updated(given).without_zeros()
        if not weights.features:
            raise Error("there is nothing to score with: give a model or a feature a weight")
        return weights

    def _terms_with(self, given: Terms | None, is_protected: bool) -> Mapping[str, str]:
        """The system's own glossary, with the given one laid over it."""
        is_file = isinstance(given, str | os.PathLike)
        terms: Any = read_glossary(Path(given), self.sides) if is_file else given or {}  # type: ignore[arg-type]
        has_own = is_protected and self._terms and isinstance(terms, Mapping)
        return {**self._terms, **terms} if has_own else terms

    def _glossary(self, terms: Mapping[str, str]) -> Glossary:
        latest, indexed = self._indexed
        if terms != latest:
            self._indexed = _, indexed = copy(terms), Glossary(terms, self._inflections)
        return indexed

    @cached_property
    def _general(self) -> tuple[Router, "System"] | None:
        """The system that this one was adapted from, and what picks the lines for it."""
        if not (self.config.general and self.models.general):
            return None
        routers, models = self.models.general
        general = System(self.config.general, models, self.folder)
        general._is_general = True
        return routers.source, general

    def _routed(
        self,
        method: str,
        sources: list[str],
        others: Sequence[Any],
        *arguments: Any,
        **options: Any,
    ) -> list[Any]:
        """What a method gives for each source and its other item, by the models that suit it."""
        assert self._general

        def of(system: System, rows: list[int]) -> list[Any]:
            lists = ([items[row] for row in rows] for items in (sources, others))
            return getattr(system, method)(*lists, *arguments, **options)

        router, general = self._general
        return router.routed(sources, partial(of, self.alone), partial(of, general))

    @property
    def general(self) -> "System | None":
        """The system that this one was adapted from, which it keeps for other text."""
        return self._general[1] if self._general else None

    def of_its_domain(self, sources: Sequence[str]) -> list[int]:
        """The numbers of those that it doesn't leave to its `general` system."""
        logits = self._general[0].logits(sources) if self._general else np.zeros(len(sources))
        return np.flatnonzero(logits >= 0).tolist()

    @cached_property
    def alone(self) -> "System":
        """Without its `general` system."""
        return System(self.config.alone(), self.models, self.folder)

    @cached_property
    def _protector(self) -> Protector:
        return Protector(self.models.direct[0], *self.languages, self.config.usual_length)

    def _say_once(self, level: int, message: str) -> None:
        if message not in self._said and not self._is_general:
            self._said.add(message)
            log.log(level, "%s", message)
