"""A toy language pair that tiny models learn in seconds, and small helpers for tests."""

import os
import random
import subprocess
import sys
from collections import namedtuple
from functools import cache
from pathlib import Path

import torch

from nc.backends import choose_backend
from nc.decoding.protected import Protector
from nc.models.config import architecture
from nc.models.model import Model
from nc.models.network import Transformer
from nc.protection.glossary import Glossary
from nc.scoring.own import ModelScorer
from nc.system.api import System
from nc.system.config import BUNDLED, SystemConfig
from nc.system.models import Models
from nc.text.languages import Language
from nc.text.splitting import UsualLength
from nc.text.vocabulary import Vocabulary

ROOT = Path(__file__).parent.parent
Hypothesis = namedtuple("Hypothesis", "ids log_probs score")
DICTIONARY = {
    "eins": "one",
    "zwei": "two",
    "drei": "three",
    "vier": "four",
    "fünf": "five",
    "sechs": "six",
    "sieben": "seven",
    "acht": "eight",
    "neun": "nine",
    "zehn": "ten",
}
RECIPE = """
[data]
source_language = "de"
target_language = "en"

[prepare]
vocabulary = 340

[training]
preset = "tiny"
architecture = { width = 32, ffn = 64, decoder_layers = 1 }
steps = 250
batch_tokens = 400
learning_rate = 1e-2
dropout = 0.0
average_steps = 10
validate_every = 125
"""


def pairs(count, seed=0):
    generator = random.Random(seed)
    rows = [generator.sample(list(DICTIONARY), generator.randint(2, 5)) for _ in range(count)]
    return [" ".join(row) for row in rows], [" ".join(map(DICTIONARY.get, row)) for row in rows]


PLAIN = choose_backend("cpu", plain=True)


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def write_corpus(folder, size=1500):
    folder.mkdir(parents=True, exist_ok=True)
    for seed, (split, count) in enumerate([("train", size), ("valid", 30)]):
        for language, lines in zip(("de", "en"), pairs(count, seed), strict=True):
            write_lines(folder / f"{split}.{language}", lines)
    write_lines(folder / "mono.en", pairs(size, 5)[1])
    (folder / "recipe.toml").write_text(RECIPE, encoding="utf-8")
    return folder


def stages(log):
    """The cells of each row of a job's closing table."""
    rows = (row for row in log.splitlines() if row.endswith("kept |"))
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows]


def command(*arguments):
    return [sys.executable, "-m", "nc", *map(str, arguments)]


def run_process(arguments, **options):
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.run(
        list(map(str, arguments)), capture_output=True, timeout=120, env=environment, **options
    )


class Letters:
    """A segmenter for which each character is a token."""

    def __init__(self):
        self.model, self.settings = b"", {"scheme": "letters"}

    def split(self, texts, threads=1):
        return [list(text.replace(" ", "▁")) for text in texts]

    def join(self, pieces):
        return "".join(pieces).replace("▁", " ")


def letters(alphabet="abcdefghijklmnopqrstuvwxyz▁"):
    return Vocabulary(Letters(), ["</s>", "<unk>", *alphabet])


def random_model(role, source, target, seed=0, **shape):
    torch.manual_seed(seed)
    shape = {"width": 16, "ffn": 32} | shape
    source = None if role == "lm" else source
    sizes = len(source or ()), len(target)
    network = Transformer(architecture("tiny", role, len(target), **shape), *sizes)
    return Model(network.eval(), source, target, right_to_left=role == "r2l")


def system_of(direct, device="cpu", **others):
    backend = choose_backend(device, precision="float32")
    direct = [backend.adopt(model) for model in direct]
    scorers = {
        role: ModelScorer(role, [backend.adopt(model)], backend) for role, model in others.items()
    }
    return System(SystemConfig(), Models(direct, scorers, backend))


def hypotheses(system, lines, **options):
    """What a search finishes for each line, best first, as ids, log-probabilities and score."""
    decoder = system.decoder(**options)
    nbest = decoder.search(lines).nbest
    ids, scores = (
        nbest.pairs.targets.ids(system.models.direct[0].target),
        nbest.scores(decoder.weights),
    )
    return [
        [
            Hypothesis(
                ids[row], {name: of[row] for name, of in nbest.features.items()}, scores[row]
            )
            for row in ranking
            if row >= 0
        ]
        for ranking in nbest.rank(decoder.weights)
    ]


def random_system(vocabulary=None, seed=0, device="cpu"):
    vocabulary = vocabulary or letters()
    direct, channel, lm, r2l = (
        random_model(role, vocabulary, vocabulary, seed + number)
        for number, role in enumerate(("direct", "channel", "lm", "r2l"))
    )
    return system_of([direct], device, channel=channel, lm=lm, r2l=r2l)


@cache
def protector(source, target):
    """For these languages, on the bundled vocabularies. Its model is never run."""
    model = Model.load(BUNDLED / "direct.safetensors")
    model = model.reversed() if source == "en" else model
    return Protector(model, Language.named(source), Language.named(target), UsualLength())


def layout(protector, segment):
    """A doubtful full stop ends no sentence."""
    given = [(segment, Glossary({}, ()))]
    return protector.splitter.split(given, lambda doubts: [False] * len(doubts))[0]
