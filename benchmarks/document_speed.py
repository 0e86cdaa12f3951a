"""A document's time over that of its sentences as lines, and how it grows with the document."""

import html
import json
import logging
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cyclopts
import docx

import nc
from nc.text.lines import read_lines


def stamp(second: int) -> str:
    return f"{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02},000"


def unit(number: int, line: str) -> str:
    return f'<trans-unit id="{number}"><source>{html.escape(line)}</source></trans-unit>'


# What comes before the lines, each numbered line, and what comes after.
TEXTS: dict[str, tuple[str, Callable[[int, str], str], str]] = {
    "txt": ("", lambda _, line: line, ""),
    "html": ("<meta charset=utf-8>", lambda _, line: f"<p>{html.escape(line)}</p>", ""),
    "md": ("", lambda _, line: f"{line}\n", ""),
    "xlf": ("<xliff><file><body>", unit, "</body></file></xliff>"),
    "po": ("", lambda _, line: f'msgid {json.dumps(line, ensure_ascii=False)}\nmsgstr ""\n', ""),
    "srt": ("", lambda i, line: f"{i}\n{stamp(4 * i)} --> {stamp(4 * i + 2)}\n{line}\n", ""),
    "json": ("[", lambda _, line: f"{json.dumps(line, ensure_ascii=False)},", '""]'),
}


def write(file: Path, lines: list[str]) -> None:
    if file.suffix == ".docx":
        document = docx.Document()
        for line in lines:
            document.add_paragraph(line)
        document.save(str(file))
    else:
        head, each, tail = TEXTS[file.suffix[1:]]
        body = "\n".join(each(number, line) for number, line in enumerate(lines, 1))
        file.write_text(f"{head}{body}\n{tail}", "utf-8")


def main(*, source: Path, runs: int = 3) -> None:
    """The small document has every tenth line. Each time is the least of the runs."""
    logging.disable(logging.WARNING)
    system, lines = nc.System.load(device="cpu"), list(dict.fromkeys(read_lines(source)))
    seconds: dict[tuple[str, int], float] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for _ in range(runs):
            for ending, step in ((e, step) for e in (*TEXTS, "docx") for step in (10, 1)):
                write(file := Path(scratch, f"a.{ending}"), lines[::step])
                started = time.perf_counter()
                system.translate_file(file, file.with_stem("b"))
                taken = time.perf_counter() - started
                seconds[ending, step] = min(taken, seconds.get((ending, step), taken))
    print("| format | seconds | times that of lines | times that of a tenth |\n|---|---|---|---|")
    for ending in (*TEXTS, "docx"):
        own = seconds[ending, 1]
        ratios = own / seconds["txt", 1], own / seconds[ending, 10]
        print(f"| {ending} | {own:.1f} | {ratios[0]:.2f} | {ratios[1]:.1f} |")


if __name__ == "__main__":
    cyclopts.run(main)
