"""Time `serve` against the Python API in one run, and watch its fairness and its memory."""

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
from urllib.parse import urlsplit

import cyclopts
from synthetic import german

import nc
from nc import limits
from nc.text.lines import read_lines


def seconds(call: Callable, *arguments: object) -> float:
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


class Client:
    """With a connection for each thread."""

    def __init__(self, server: subprocess.Popen, system: nc.System) -> None:
        self._address = next(x for x in server.stderr if "serving at" in x).split("/")[-2]
        self._pid, self._own = server.pid, threading.local()
        self._languages = {side.role: side.language for side in system.sides}

    def sent(self, text: str, is_apart: bool = False, **more: object) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection(self._address) if is_apart else self._connection()
        body = json.dumps({"q": text, **self._languages, **more}).encode()
        connection.request("POST", "/translate", body)
        return connection

    def ask(self, text: str, **more: object) -> str:
        return json.load(self.sent(text, **more).getresponse())["translatedText"]

    def upload(self, text: str) -> bytes:
        fields = {f'"{k}"': v for k, v in self._languages.items()} | {
            '"file"; filename="a.md"': text
        }
        parts = (
            f"--x\r\nContent-Disposition: form-data; name={k}\r\n\r\n{v}\r\n"
            for k, v in fields.items()
        )
        body, kind = "".join([*parts, "--x--"]).encode(), "multipart/form-data; boundary=x"
        (connection := self._connection()).request(
            "POST", "/translate_file", body, {"Content-Type": kind}
        )
        connection.request(
            "GET", urlsplit(json.load(connection.getresponse())["translatedFileUrl"]).path
        )
        return connection.getresponse().read()

    def megabytes(self) -> int:
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self._pid)])) >> 10

    def _connection(self) -> http.client.HTTPConnection:
        """The server closes one that has been idle."""
        if time.monotonic() > vars(self._own).get("until", 0):
            self._own.connection = http.client.HTTPConnection(self._address)
        self._own.until = time.monotonic() + 4
        return self._own.connection


def print_fairness(client: Client, lines: list[str]) -> None:
    for name, separator in (("in lines", "\n"), ("in one line", " ")):
        text, waits = separator.join(lines * 9)[: limits.REQUEST_CHARACTERS], []
        with ThreadPoolExecutor(1) as pool:
            long = pool.submit(seconds, lambda text: client.ask(text, explain=True), text)
            while not (time.sleep(0.1) or long.done()):
                waits.append(seconds(client.ask, lines[len(waits)]))
        print(
            f"Beside 20,000 characters {name}, which take {long.result():.1f} s with `explain`, a "
            f"sentence takes {statistics.median(waits):.2f} s, and at most {max(waits):.2f}"
        )
    leaving = [client.sent(text, is_apart=True) for _ in range(5)]
    time.sleep(1)
    for connection in leaving:
        connection.close()
    print(
        f"After five such clients hang up, a sentence takes {seconds(client.ask, lines[0]):.2f} s"
    )


def print_throughput(
    client: Client, system: nc.System, lines: list[str], clients: int, requests: int
) -> None:
    print("\n| requests | a second | of a file's speed | as `decode` | server's MB |")
    print("|---|---|---|---|---|")
    for done in range(0, requests, 2 * len(lines)):
        started = time.perf_counter()
        expected = [best.text for best in system.translate(lines)]
        file_speed = len(lines) / (time.perf_counter() - started)
        started = time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            answers = list(pool.map(client.ask, 2 * lines))
        speed = len(answers) / (time.perf_counter() - started)
        same = sum(a == b for a, b in zip(answers, cycle(expected)))
        print(
            f"| {done + len(answers)} | {speed:.0f} | {speed / file_speed:.2f} | "
            f"{same} of {len(answers)} | {client.megabytes()} |",
            flush=True,
        )


def main(
    *,
    system: Path | None = None,
    source: Path | None = None,
    clients: int = 32,
    requests: int = 10_000,
    uploads: int = 200,
) -> None:
    """Each client sends one line, and waits for its answer before the next."""
    logging.disable(logging.WARNING)
    loaded = nc.System.load(system, "cpu")
    lines = list(dict.fromkeys(read_lines(source) if source else german()))[:1000]
    command = [sys.executable, "-m", "nc", "serve", "--port", "0", "--device", "cpu"]
    command += ["--system", str(system)] if system else []
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            client = Client(server, loaded)
            waits = [seconds(client.ask, x) - seconds(loaded.translate, [x]) for x in lines[:200]]
            print(f"One client waits {1000 * statistics.median(waits):.1f} ms longer (median)")
            print_fairness(client, lines)
            print_throughput(client, loaded, lines, clients, requests)
            for number in range(1, uploads + 1):
                client.upload("\n\n".join(lines[number : number + 10]))
                if number % 50 == 0:
                    print(f"{client.megabytes()} MB after {number} uploads")
        finally:
            server.terminate()


if __name__ == "__main__":
    cyclopts.run(main)
