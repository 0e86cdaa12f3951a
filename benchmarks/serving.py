"""Time `serve` against the Python API in one run, and watch its memory."""

import http.client
import json
import logging
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

import cyclopts
from synthetic import german

import nc
from nc.text.lines import read_lines


def seconds(call: Callable, *arguments: object) -> float:
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def main(
    *,
    system: Path | None = None,
    source: Path | None = None,
    clients: int = 32,
    requests: int = 10_000,
) -> None:
    """Each client sends one line, and waits for its answer before the next."""
    logging.disable(logging.WARNING)
    loaded = nc.System.load(system, "cpu")
    lines = list(dict.fromkeys(read_lines(source) if source else german()))[:1000]
    command = [sys.executable, "-m", "nc", "serve", "--port", "0", "--device", "cpu"]
    command += ["--system", str(system)] if system else []
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address, own = server.stderr.readline().split("/")[-2], threading.local()

            def ask(line: str) -> str:
                own.connection = vars(own).get("connection") or http.client.HTTPConnection(address)
                body = {"q": line, "source": "auto", "target": loaded.config.target_language}
                own.connection.request("POST", "/translate", json.dumps(body).encode())
                return json.load(own.connection.getresponse())["translatedText"]

            waits = [seconds(ask, one) - seconds(loaded.translate, [one]) for one in lines[:200]]
            print(f"One client waits {1000 * statistics.median(waits):.1f} ms longer (median)\n")
            print("| requests | a second | of a file's speed | as `decode` | server's MB |")
            print("|---|---|---|---|---|")
            for done in range(0, requests, 2 * len(lines)):
                started = time.perf_counter()
                expected = [best.text for best in loaded.translate(lines)]
                file_speed = len(lines) / (time.perf_counter() - started)
                started = time.perf_counter()
                with ThreadPoolExecutor(clients) as pool:
                    answers = list(pool.map(ask, 2 * lines))
                speed = len(answers) / (time.perf_counter() - started)
                same = sum(a == b for a, b in zip(answers, cycle(expected)))
                resident = subprocess.check_output(["ps", "-o", "rss=", "-p", str(server.pid)])
                print(
                    f"| {done + len(answers)} | {speed:.0f} | {speed / file_speed:.2f} | "
                    f"{same} of {len(answers)} | {int(resident) >> 10} |",
                    flush=True,
                )
        finally:
            server.terminate()


if __name__ == "__main__":
    cyclopts.run(main)
