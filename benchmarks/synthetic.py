"""What benchmarks share: made-up text, and systems of any size with random weights."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from unittest import mock

import torch

from nc.backends import Precision, choose_backend
from nc.models.config import Preset, Role, architecture
from nc.models.lexicon import Lexicon
from nc.models.model import Model
from nc.models.network import Transformer
from nc.scoring.own import ModelScorer
from nc.system.api import System
from nc.system.config import SystemConfig
from nc.system.models import Models
from nc.text.vocabulary import Vocabulary

WEIGHTS = {"channel_weight": 0.3, "lm_weight": 0.5, "lenpen": 0.2}
MODES = {
    "direct": {"mode": "direct"},
    "default": WEIGHTS,
    "rerank 50": WEIGHTS | {"mode": "rerank"},
    "exact": WEIGHTS | {"exact": True},
}
SUBJECTS = ["Tom", "Meine Schwester", "Der alte Mann", "Niemand", "Ein Kind", "Unsere Lehrerin"]
VERBS = ["sucht", "kauft", "fotografiert", "vergisst", "braucht", "findet", "malt", "verkauft"]
OBJECTS = ["einen roten Hut", "das Auto", "ein neues Fahrrad", "den Schlüssel", "zwei Bücher"]
PLACES = ["", " im Park", " vor dem Bahnhof", " jeden Morgen", " am Wochenende", " in der Stadt"]
ENDINGS = [".", ", weil es regnet.", ", aber das ist mir egal.", ", sagt Maria."]


def german() -> list[str]:
    """5,760 everyday sentences, so that a benchmark needs no data."""
    return [
        f"{subject} {verb} {thing}{place}{ending}"
        for subject in SUBJECTS
        for verb in VERBS
        for thing in OBJECTS
        for place in PLACES
        for ending in ENDINGS
    ]


class Words:
    """A segmenter for which each word is a token."""

    def __init__(self) -> None:
        self.model, self.settings = b"", {"scheme": "words"}

    def split(self, texts: Sequence[str], threads: int = 1) -> list[list[str]]:
        return [text.split() for text in texts]

    def join(self, pieces: list[str]) -> str:
        return " ".join(pieces)


def random_system(
    preset: Preset,
    size: int,
    device: torch.device,
    precision: Precision | None = None,
    roles: Sequence[Role] = ("channel", "lm"),
) -> System:
    vocabulary = Vocabulary(Words(), ["</s>", "<unk>", *(f"w{i}" for i in range(2, size))])
    backend = choose_backend(device, precision=precision)
    torch.manual_seed(0)

    def model(role: Role) -> Model:
        with device:
            network = Transformer(architecture(preset, role, size), size, size)
        lexicon = Lexicon(torch.randint(size, (size, 24)), torch.rand(size, 24) / 24)
        source = None if role == "lm" else vocabulary
        return backend.adopt(Model(network, source, vocabulary, lexicon=lexicon))

    others = {role: ModelScorer(role, [model(role)], backend) for role in roles}
    return System(SystemConfig(), Models([model("direct")], dict(others), backend))


def random_sentences(count: int, tokens: int) -> list[str]:
    """Each is `tokens` long with its EOS."""
    generator = random.Random(0)
    words = [f"w{i}" for i in range(2, 1000)]
    return [" ".join(generator.choices(words, k=tokens - 1)) for _ in range(count)]


@contextmanager
def fixed_lengths() -> Iterator[None]:
    """Random weights never end a sentence, so end each at its source's length. Prune no beam."""
    with (
        mock.patch("nc.search.beam.length_limit", lambda source_length: source_length - 1),
        mock.patch("nc.search.rules.Margins.suited", return_value=None),
    ):
        yield


def best_time(work: Callable[[], object], repeats: int) -> float:
    """Translations are Python objects, so the GPU has finished when `work` returns."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)
