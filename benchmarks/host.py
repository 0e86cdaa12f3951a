"""The time that a sentence costs outside the networks, which no GPU can shorten."""

import logging
import time
from collections import Counter
from pathlib import Path

import cyclopts
from synthetic import german

import nc
from nc.text.lines import read_lines


def main(*, system: Path | None = None, source: Path | None = None) -> None:
    logging.disable(logging.WARNING)
    loaded = nc.System.load(system, "cpu", threads=1)
    lines = list(read_lines(source)) if source else german()[::3]
    backend, seconds = loaded.models.backend, Counter()

    def on_the_device(work):
        def timed(*arguments):
            depth, started = seconds["depth"], time.process_time()
            seconds["depth"] += 1
            result = work(*arguments)
            seconds["depth"] -= 1
            seconds["device"] += 0 if depth else time.process_time() - started
            return result

        return timed

    for name in ("call", "repeat", "score", "select"):
        setattr(backend, name, on_the_device(getattr(backend, name)))
    print("| mode | host microseconds a sentence |\n|---|---|")
    for mode, given in (("direct", lines), ("online", lines), ("rerank", lines[::8])):
        loaded.translate(given[:50], mode=mode)
        seconds.clear()
        started = time.process_time()
        loaded.translate(given, mode=mode)
        on_the_host = time.process_time() - started - seconds["device"]
        print(f"| {mode} | {1e6 * on_the_host / len(given):.0f} |", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
