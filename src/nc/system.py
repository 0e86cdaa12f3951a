"""The public API: a system of models that translates, reranks and scores."""

import itertools
import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch

from nc import limits
from nc.devices import choose_device
from nc.errors import Error
from nc.lineup import Lineup, find_model
from nc.manifest import BUNDLED, Manifest
from nc.models.config import ROLES, Role
from nc.search.explain import explain
from nc.search.hypothesis import Hypothesis, Pair, Translation, joined, ranked, segments
from nc.search.objective import Objective, Weights
from nc.search.options import Configuration, SearchOptions, Way, WeightOptions, untuned_weights
from nc.search.protocols import SentenceScorer
from nc.search.scorers import ModelScorer, checked_log_probs, judge_lists
from nc.search.searcher import Searcher
from nc.search.workers import Workers
from nc.text.lines import clean
from nc.text.splitting import split_line

log = logging.getLogger(__name__)

Precision = Literal["float32", "float16", "bfloat16"]
TokenScores = list[tuple[str, float]]


class Candidate(NamedTuple):
    """A translation from elsewhere, with any scores that came with it."""

    text: str
    features: Mapping[str, float] = {}


class System:
    def __init__(self, manifest: Manifest, lineup: Lineup, workers: Workers, folder: Path) -> None:
        self.manifest, self.lineup, self.workers, self.folder = manifest, lineup, workers, folder
        self._warned: set[tuple[str, Way]] = set()

    @classmethod
    def load(
        cls,
        folder: str | Path | Manifest | None = None,
        device: str | torch.device = "auto",
        *,
        threads: int | None = None,
        precision: Precision | None = None,
        cuda_graphs: bool = True,
        channel: str | Path | None = None,
        lm: str | Path | None = None,
        channel_prompt: str = "",
    ) -> "System":
        """Load a system's folder, by default the bundled German to English one.

        `channel` and `lm` replace its own: each is one of our model files, another system's
        folder, or a Hugging Face name or folder. `precision` is float16 on CUDA, else float32.
        """
        if isinstance(folder, Manifest):
            manifest, folder = folder, Path()
        else:
            folder = BUNDLED if folder is None else Path(folder)
            manifest = Manifest.read(folder)
        workers = Workers(choose_device(device), threads, cuda_graphs)
        replaced: dict[Role, str | Path | None] = {"channel": channel, "lm": lm}
        for role, name in replaced.items():
            if name:
                prompt = channel_prompt if role == "channel" else ""
                manifest = manifest.with_model(role, find_model(name, role, prompt))
        dtype = getattr(torch, precision or ("float32" if workers.device.type == "cpu" else "half"))
        return cls(manifest, Lineup.load(manifest, folder, workers.device, dtype), workers, folder)

    @classmethod
    def of_scorers(cls, **options: Any) -> "System":
        """Just a `channel` and an `lm`, which is enough to `rerank` and `score`."""
        return cls.load(Manifest(), **options)

    def translate(self, lines: Iterable[str], **options: Any) -> list[Translation]:
        """One translation for each line, in order. Keywords are named as `decode`'s flags are."""
        search, lines = SearchOptions.parse(options), _cleaned(lines)
        configuration = self.lineup.configuration(
            search.models, search.way, not search.unnormalised
        )
        objective = self.objective(configuration, search.way, search)
        translations = [
            joined(parts, search.nbest, self.manifest.target_language, objective.weights)
            for parts in self.search(lines, configuration, objective, search)
        ]
        if search.explain:
            models = configuration.direct.name
            plain = self.translate(lines, mode="direct", models=models, beam=search.beam)
            explain(translations, plain, self._others(objective), objective, self.workers)
        return translations

    def search(
        self,
        lines: Sequence[str],
        configuration: Configuration,
        objective: Objective,
        options: SearchOptions,
    ) -> list[list[list[Hypothesis]]]:
        """For each clean line, and each part that it is split into, the hypotheses, best first."""
        direct = self.lineup.direct_models(configuration)
        vocabulary, manifest = direct[0].source, self.manifest
        assert vocabulary
        split = [
            split_line(
                line,
                manifest.source_language,
                manifest.usual_length,
                lambda text: len(vocabulary.encode([text])[0]),
            )
            for line in lines
        ]
        texts = list(dict.fromkeys(itertools.chain.from_iterable(split)))
        searcher = Searcher(direct, self._others(objective), objective, options)
        lists = searcher.search(segments(texts, vocabulary), self.workers)
        found = dict(zip(texts, lists, strict=True))
        return [[found[part] for part in parts] for parts in split]

    def rerank(
        self,
        sources: Iterable[str],
        candidates: Iterable[Sequence[str | Candidate]],
        feature_weights: Mapping[str, float] | None = None,
        **options: Any,
    ) -> list[Translation]:
        """The best of each source's candidates. Its `nbest` has all of them, best first."""
        weighting = WeightOptions.parse(options)
        configuration = self.lineup.configuration(
            weighting.models, "candidates", not weighting.unnormalised
        )
        offers = list(candidates)
        for name, weight in (feature_weights or {}).items():
            if name in ROLES:
                raise Error(
                    f"{name} is a model: use --{name}-weight, or file_{name} for the file's"
                )
            if not math.isfinite(weight):
                raise Error(f"the weight of {name} must be finite")
        if not (self.lineup.direct or self.tuned_weights(configuration, "candidates")):
            feature_weights = _engine_as_direct_model(offers) | dict(feature_weights or {})
        objective = self.objective(configuration, "candidates", weighting, feature_weights)
        scorers = self.lineup.scorers(configuration)
        counter = next(iter(self.lineup.scorers(self.lineup.everything).values()), None)
        judges = {name: scorer for name, scorer in scorers.items() if name in objective.weights}

        def hypotheses(source: str, offered: Sequence[str | Candidate]) -> list[Hypothesis]:
            usable = []
            listed = [Candidate(one) if isinstance(one, str) else one for one in offered]
            pairs = self._pairs([(source, clean(one.text)) for one in listed])
            for pair, (text, features) in zip(pairs, listed, strict=True):
                if missing := objective.weights.keys() - judges.keys() - features.keys():
                    raise Error(
                        f"there is a weight for the feature {min(missing)}, but the candidates "
                        f"have {', '.join(features) or 'no features'}"
                    )
                if all(scorer.fits(pair) for scorer in judges.values()):
                    words = len(source.split()) + 1, len(text.split()) + 1
                    lengths = counter.lengths(pair) if counter else words
                    usable.append(Hypothesis(pair, *lengths, dict(features)))
            if offered and not usable:
                raise Error(f"too long for the models to score: {source[:60]!r} or its candidates")
            if len(usable) < len(offered):
                log.warning("left out a candidate that is too long to score, of %r", source[:60])
            return usable

        lists = [
            hypotheses(source, offered)
            for source, offered in _paired(_cleaned(sources), offers, "candidate lists")
        ]
        judge_lists(lists, judges, self.workers)
        orders = (ranked(listed, objective) for listed in lists)
        return [joined([o] if o else [], len(o) or 1, "", objective.weights) for o in orders]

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
        scorers = self.lineup.scorers(self.lineup.configuration(models, "candidates"))

        def score(pairs: Sequence[Pair]) -> list[dict[str, TokenScores | None]]:
            rows: list[dict[str, TokenScores | None]] = [dict.fromkeys(scorers) for _ in pairs]
            for name, scorer in scorers.items():
                fitting = [i for i, pair in enumerate(pairs) if scorer.fits(pair)]
                scored = checked_log_probs(name, scorer, [pairs[i] for i in fitting])
                for i, log_probs in zip(fitting, scored, strict=True):
                    rows[i][name] = list(zip(scorer.tokens(pairs[i]), log_probs, strict=True))
            return rows

        texts = _paired(_cleaned(sources), _cleaned(targets), "targets")
        sizes = [1 + (len(source) + len(target)) // 8 for source, target in texts]
        return self.workers.score(score, self._pairs(texts), sizes)

    def reversed(self) -> "System":
        """The channel model as a direct one, translating the other way, as for back-translation."""
        channel = self.lineup.others.get("channel")
        if not isinstance(channel, ModelScorer):
            raise Error("translating in reverse needs a trained or converted channel model")
        manifest = Manifest(
            source_language=self.manifest.target_language,
            target_language=self.manifest.source_language,
            usual_length=self.manifest.usual_length,
        )
        return System(manifest, Lineup([channel.model], {}), self.workers, self.folder)

    def tuned_weights(self, configuration: Configuration, way: Way) -> Weights | None:
        way = configuration.effective(way)
        stored = self.manifest.weights.get(configuration.name, {})
        return stored.get(way) or (stored.get("online") if way == "exact" else None)

    def objective(
        self,
        configuration: Configuration,
        way: Way,
        options: WeightOptions,
        feature_weights: Mapping[str, float] | None = None,
    ) -> Objective:
        """The stored weights with those in `options` laid over them. Zero weights are left out."""
        given, roles = options.given(), configuration.roles
        for role in ROLES[1:]:
            if getattr(options, f"{role}_weight") and role not in roles:
                raise Error(f"there is a {role} weight, but {configuration.name} has no such model")
        tuned = self.tuned_weights(configuration, way)
        guessed = not tuned and set(roles) - {"direct", *given}
        if guessed and (configuration.name, way) not in self._warned:
            self._warned.add((configuration.name, way))
            flag = " --candidates" if way == "candidates" else ""
            log.warning(
                "%s is untuned: `noisy-channel tune%s` finds its weights", configuration.name, flag
            )
        weights = (tuned or untuned_weights(configuration)).model_copy(update=given)
        terms = weights.features | dict(feature_weights or {})
        terms |= {role: getattr(weights, role) for role in roles}
        if way != "candidates" and not weights.direct:
            raise Error("the direct weight must be above 0: the direct model proposes the tokens")
        if not any(terms.values()):
            raise Error("there is nothing to score with: give a model or a feature a weight")
        return Objective(
            {n: w for n, w in terms.items() if w}, weights.lenpen, configuration.per_word
        )

    def _others(self, objective: Objective) -> dict[str, SentenceScorer]:
        return {name: self.lineup.others[name] for name in objective.weights if name != "direct"}

    def _pairs(self, texts: Sequence[tuple[str, str]]) -> list[Pair]:
        """Encoded once, for all the models that share the direct model's vocabularies."""
        direct = next(iter(self.lineup.direct), None)
        sides = (direct.source, direct.target) if direct else (None, None)
        return list(map(Pair, *(segments([t[i] for t in texts], sides[i]) for i in (0, 1))))


def _engine_as_direct_model(offers: Sequence[Sequence[str | Candidate]]) -> dict[str, float]:
    """Weight 1 for the feature that is the log p(y|x) of whatever made the candidates."""
    first = next(itertools.chain.from_iterable(offers), "")
    features = {} if isinstance(first, str) else first.features
    return {name: 1.0 for name in ("F0", "log_prob") if name in features}


def _cleaned(lines: Iterable[str]) -> list[str]:
    if isinstance(lines, str):
        raise Error("give a list of lines, not one string")
    listed = list(lines)
    if any(len(line) > limits.LINE_CHARACTERS for line in listed):
        raise Error(f"a line is longer than the limit of {limits.LINE_CHARACTERS:,} characters")
    return list(map(clean, listed))


def _paired(sources: list[str], others: list[Any], what: str) -> list[tuple[str, Any]]:
    if len(sources) != len(others):
        raise Error(f"there are {len(sources)} sources and {len(others)} {what}")
    return list(zip(sources, others, strict=True))
