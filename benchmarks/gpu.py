"""Check CUDA's output against the CPU's, and time every mode beside the GPU's own ceilings."""

import logging
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import cyclopts
import torch
from synthetic import MODES, best_time, fixed_lengths, german, random_sentences, random_system

import nc
from nc.backends.devices import choose_device
from nc.decoding.searcher import EXTRA_FINISHED
from nc.models.network import Transformer

BIG_TOKENS = 25


def ceilings(device: torch.device) -> tuple[float, float]:
    """Half-precision operations and bytes a second, as this GPU really does them."""
    matrix = torch.randn(8192, 8192, device=device, dtype=torch.float16)
    copy = torch.empty_like(matrix)

    def seconds(operation) -> float:
        return (
            best_time(lambda: ([operation() for _ in range(20)], torch.cuda.synchronize()), 3) / 20
        )

    product = seconds(lambda: torch.mm(matrix, matrix, out=copy))
    return 2 * 8192**3 / product, 2 * matrix.nbytes / seconds(lambda: copy.copy_(matrix))


def cost(network: Transformer, read: float, predicted: float, context: float) -> torch.Tensor:
    """Operations and bytes for that many tokens, each predicted one attending to `context` keys.

    Bytes are the keys and values read, and half-precision logits written and read once.
    """
    shape, width = network.shape, network.shape.width
    encoder = shape.encoder_layers * (4 * width + 2 * shape.ffn) * width
    encoder += shape.decoder_layers * 2 * width**2 if shape.encoder_layers else 0
    decoder = (
        shape.decoder_layers * ((6 if shape.encoder_layers else 4) * width + 2 * shape.ffn) * width
    )
    output = sum(weight.numel() for weight in network.tokens.parameters())
    operations = 2 * (read * encoder + predicted * (decoder + output))
    moved = predicted * (4 * shape.decoder_layers * width * context + 4 * network.target_size)
    return torch.tensor([operations, moved], dtype=torch.float64)


def sentence_cost(system: nc.System, mode: str, s: float, t: float) -> torch.Tensor:
    """Without the savings of bounds and pruning, which depend on the text."""
    direct = system.models.direct[0].network
    channel, lm = (system.models.others[role].model.network for role in ("channel", "lm"))
    beams = {"rerank 50": 50, "default": 6}.get(mode, 5)
    total = cost(direct, s, beams * t, t / 2 + s / beams)
    if mode != "direct":
        calls = {"default": beams + EXTRA_FINISHED, "rerank 50": 50, "exact": 50 * t}[mode]
        total += cost(lm, 0, beams * t, t / 2)
        total += calls * cost(channel, t / 2 if mode == "exact" else t, s, 2)
    return total


def agreement(folder: Path | None, device: torch.device) -> bool:
    on_cpu, lines = nc.System.load(folder, "cpu"), german()[::29]
    systems = {p: nc.System.load(folder, device, precision=p) for p in ("float32", "float16")}
    print("| mode | same text, float32 | float16 | largest log-prob gap, float32 | float16 |")
    print("|---|---|---|---|---|")
    agrees = True
    for mode, options in MODES.items():
        sample = lines if mode in ("direct", "default") else lines[::5]
        expected = on_cpu.translate(sample, **options)
        shares, gaps = [], []
        for system in systems.values():
            pairs = zip(expected, system.translate(sample, **options), strict=True)
            same = [(a, b) for a, b in pairs if a.text == b.text]
            shares.append(f"{len(same)} of {len(sample)}")
            gaps.append(
                max(abs(a.log_probs[k] - b.log_probs[k]) for a, b in same for k in a.log_probs)
            )
            agrees &= len(same) >= 0.9 * len(sample)
        agrees &= gaps[0] < 1e-2 and gaps[1] < 0.5
        print(f"| {mode} | {shares[0]} | {shares[1]} | {gaps[0]:.0e} | {gaps[1]:.0e} |", flush=True)
    return agrees


def timings(name: str, system: nc.System, lines: dict[str, list[str]], peaks: torch.Tensor) -> None:
    for mode, options in MODES.items():
        options = options | {"protect": name != "big"}  # which would cut made-up sentences up
        translate = partial(system.translate, **options)
        decoder = system.decoder(**options)
        winners = decoder.search(lines[mode]).shortlist(decoder.weights, 1).nbest
        s, t = winners.source_lengths.mean(), winners.target_lengths.mean()
        floor = float((sentence_cost(system, mode, s, t) / peaks).max())
        torch.cuda.reset_peak_memory_stats()
        seconds = best_time(partial(translate, lines[mode]), 2) / len(lines[mode])
        memory = torch.cuda.max_memory_allocated() / 2**30
        alone = partial(best_time, partial(translate, lines[mode][:1]), 3)
        with mock.patch.object(system.models.backend, "graphs", False):
            eager = alone()
        print(
            f"| {name} | {mode} | {len(lines[mode]):,} | {1 / seconds:,.0f} | {1 / floor:,.0f} "
            f"| {memory:.1f} | {1000 * alone():.0f} | {1000 * eager:.0f} |",
            flush=True,
        )


def main(system: Path | None = None) -> None:
    """Benchmark a German to English system, by default the bundled one, and the paper's size."""
    logging.disable(logging.WARNING)
    device = choose_device("cuda")
    operations, bandwidth = ceilings(device)
    print(f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}: ", end="")
    print(f"{operations / 1e12:.0f} TFLOP/s, {bandwidth / 1e12:.2f} TB/s\n")
    agrees = agreement(system, device)

    print("\n| models | mode | sentences | a second | roofline | GiB | one, ms | no graphs |")
    print("|---|---|---|---|---|---|---|---|")
    peaks = torch.tensor([operations, bandwidth])
    strides = {"direct": 1, "default": 1, "rerank 50": 6, "exact": 6}
    lines = {mode: german()[::stride] for mode, stride in strides.items()}
    timings("given" if system else "bundled", nc.System.load(system, device), lines, peaks)
    counts = {"direct": 2000, "default": 2000, "rerank 50": 200, "exact": 40}
    lines = {mode: random_sentences(count, BIG_TOKENS) for mode, count in counts.items()}
    with fixed_lengths():
        timings("big", random_system("big", 32_000, device), lines, peaks)
    if not agrees:
        sys.exit("CUDA's output differs from the CPU's")


if __name__ == "__main__":
    try:
        cyclopts.run(main)
    except nc.Error as error:
        sys.exit(str(error))
