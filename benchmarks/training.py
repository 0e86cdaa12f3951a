"""Target tokens a second in training, as a ratio to a peer on the same cores, in one run."""

import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import cyclopts

RECIPE = """
[training]
preset = "small"
batch_tokens = 2000
dropout = 0.15
steps = {steps}
validate_every = {steps}
"""


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    if done.returncode:
        sys.exit(f"{shlex.join(command)} failed: {done.stderr[-500:]}")
    return done.stdout + done.stderr


def ours(corpus: Path, steps: int) -> float:
    """Over the whole run, so the first steps and a validation count against us."""
    with tempfile.TemporaryDirectory() as folder:
        recipe = Path(folder, "recipe.toml")
        recipe.write_text(RECIPE.format(steps=steps))
        flags = ["--corpus", corpus, "--recipe", recipe, "--out", Path(folder, "system")]
        command = [sys.executable, "-m", "nc", "train", "direct", "--device", "cpu", *flags]
        return float(re.findall(r"(\d+) tokens/s", output_of(list(map(str, command))))[-1])


def theirs(command: str, steps: int) -> float:
    log = output_of(shlex.split(command.replace("{steps}", str(steps))))
    speeds = re.findall(r'train_inner.*"wps": "([\d.]+)"', log)[1:]  # the first includes warm-up
    if not speeds:
        sys.exit("the peer logged no speeds: give it --log-format json --log-interval 10")
    return statistics.mean(map(float, speeds))


def main(*, corpus: Path, fairseq: str | None = None, steps: int = 150, rounds: int = 3) -> None:
    """Train the `small` direct model on batches of 2,000 tokens, taking turns with fairseq.

    Parameters
    ----------
    corpus
        A folder that `prepare` wrote.
    fairseq
        A `fairseq-train` command for the same model and text, with `--max-update {steps}`.
    """
    print("| round | ours | fairseq | ratio |\n|---|---|---|---|")
    for number in range(1, rounds + 1):
        own = ours(corpus, steps)
        peer = theirs(fairseq, steps) if fairseq else float("nan")
        print(f"| {number} | {own:,.0f} | {peer:,.0f} | {own / peer:.2f} |", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
