"""A converted T5 system against CTranslate2's int8 on the same weights: speed, BLEU and memory.

Each engine runs in a process of its own, so that its memory can be told, and they take turns.
"""

import json
import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import cyclopts
import sacrebleu

BEAM, SINGLE_LINES, WARM_UP_LINES = 5, 12, 16
Translate = Callable[[list[str]], list[str]]


@cache
def peer(
    folder: str, prompt: str, is_single: bool, batch: int, precision: str = "int8", beam: int = BEAM
) -> Translate:
    """A worker for each core is its fastest on a file, and all cores together on one sentence."""
    import ctranslate2
    import sentencepiece

    cores = multiprocessing.cpu_count()
    threads = {
        "inter_threads": 1 if is_single else cores,
        "intra_threads": cores if is_single else 1,
    }
    engine = ctranslate2.Translator(folder, compute_type=precision, **threads)
    pieces = sentencepiece.SentencePieceProcessor(f"{folder}/spiece.model")

    def translate(lines: list[str]) -> list[str]:
        sources = [[*pieces.encode(f"{prompt} {line}", out_type=str), "</s>"] for line in lines]
        found = engine.translate_batch(sources, beam_size=beam, max_batch_size=batch)
        return [pieces.decode(one.hypotheses[0]) for one in found]

    return translate


@cache
def ours(system: Path, options: str) -> Translate:
    import logging

    import nc
    from nc.system.config import SystemConfig

    logging.disable(logging.WARNING)
    config, given = SystemConfig.read(system), json.loads(options)
    # Plain beam search gets the same weights as the peer, and no others.
    languages = config.model_dump(include={"source_language", "target_language"})
    alone = SystemConfig(**languages).with_model("direct", str(system / config.models.direct[0]))
    decoder = nc.System.load(alone if given else system, "cpu").decoder(**given)
    return lambda lines: [one.text for one in decoder(lines)]


def timed(engine: Callable, how: tuple, lines: list[str], is_single: bool) -> tuple:
    """The seconds, the translations, and the most megabytes that the process has held."""
    translate = engine(*how)
    translate(lines[: 1 if is_single else WARM_UP_LINES])
    started = time.perf_counter()
    found = [translate([line])[0] for line in lines] if is_single else translate(lines)
    seconds, status = time.perf_counter() - started, Path("/proc/self/status").read_text()
    return seconds, found, int(re.search(r"VmHWM:\s*(\d+)", status)[1]) >> 10


def converted(name: str, folder: str, precision: str) -> None:
    from ctranslate2.converters import TransformersConverter

    converter = TransformersConverter(name, copy_files=["spiece.model"])
    converter.convert(folder, quantization=precision, force=True)


def main(
    *,
    system: Path,
    model: str,
    prompt: str,
    source: Path,
    reference: Path,
    lines: int = 1000,
    student: Path | None = None,
    batch: int = 16,
    runs: int = 1,
) -> None:
    """`model` and `prompt` are the system's direct model's. `lines` are spread over the text.

    With a `student`, the ratios are to CTranslate2's float32.
    """
    sources, references = (one.read_text("utf-8").splitlines() for one in (source, reference))
    sources, references = (one[:: len(one) // lines][:lines] for one in (sources, references))
    plain = json.dumps({"mode": "direct", "beam": BEAM, "protect": False})
    single = sources[:: len(sources) // SINGLE_LINES][:SINGLE_LINES]

    def apart(function: Callable, *arguments: object) -> tuple:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(function, *arguments).result()

    with tempfile.TemporaryDirectory() as folder:
        apart(converted, model, folder, "float32" if student else "int8")
        rows = {
            "CTranslate2": (peer, (folder, prompt, False, batch), sources, False),
            "plain beam search": (ours, (system, plain), sources, False),
            "the default search": (ours, (system, "{}"), sources, False),
            "CTranslate2, one sentence": (peer, (folder, prompt, True, batch), single, True),
            "plain beam search, one sentence": (ours, (system, plain), single, True),
            "the default search, one sentence": (ours, (system, "{}"), single, True),
        }
        if student:
            on_a_file, greedy = (folder, prompt, False, batch), '{"mode": "direct", "beam": 1}'
            rows = {name: row for name, row in rows.items() if not row[-1]} | {
                "CTranslate2": (peer, (*on_a_file, "float32"), sources, False),
                "CTranslate2, int8": rows["CTranslate2"],
                "CTranslate2, greedy, int8": (peer, (*on_a_file, "int8", 1), sources, False),
                "greedy search": (ours, (system, greedy), sources, False),
                "the student": (ours, (student, "{}"), sources, False),
                "CTranslate2, one sentence": (
                    peer,
                    (folder, prompt, True, batch, "float32"),
                    single,
                    True,
                ),
                "the student, one sentence": (ours, (student, "{}"), single, True),
            }
        turns = [{name: apart(timed, *row) for name, row in rows.items()} for _ in range(runs)]
    print("| | sentences a second | times CTranslate2's | BLEU | MB |\n|---|---|---|---|---|")
    for name, (_, _, texts, is_single) in rows.items():
        seconds, found, megabytes = min(turn[name] for turn in turns)
        theirs = min(turn["CTranslate2" + ", one sentence" * is_single][0] for turn in turns)
        bleu = "" if is_single else f"{sacrebleu.corpus_bleu(found, [references]).score:.2f}"
        speeds = f"{len(texts) / seconds:.2f} | {theirs / seconds:.2f}"
        print(f"| {name} | {speeds} | {bleu} | {megabytes} |")


if __name__ == "__main__":
    cyclopts.run(main)
