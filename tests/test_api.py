"""The library inside other people's programs."""

import ast
import gc
import math
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import toy

import nc
from nc import Candidate


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.rerank(["Danke."], ["Thank you."]), "for source 0 as a list, not one string"),
        (
            lambda s: s.rerank(["a"], [["b", Candidate("c", {"qe": 1})]]),
            "candidate 1 .* feature qe",
        ),
        (lambda s: s.rerank(["a"], [[Candidate("b", {"qe": math.nan})]]), "candidate 0 .* qe must"),
        (lambda s: s.rerank(["a"], [[Candidate("b", {"lm": 1})]]), "file_lm"),
        (lambda s: s.rerank(["a"], [["b"]], {"qe": math.inf}), "feature_weights.* qe must"),
        (lambda s: s.rerank(["a"], [["b", None]]), "candidate 1 for source 0 is NoneType"),
        (lambda s: s.translate(["a", None]), "line 1 is NoneType"),
        (lambda s: s.translate(None), "as a list, not NoneType"),
        (lambda s: s.score(["a"], [b"b"]), "target 0 is bytes"),
        (lambda s: s.translate(["a"], beam=0), "`beam=`"),
        (lambda s: nc.System.load(precision="fp16"), "`precision=` is one of .*'fp16'"),
    ],
)
def test_a_mistake_is_named(toy_system, call, message):
    with pytest.raises(nc.Error, match=message):
        call(toy_system)


def test_generators_and_arrays_work(toy_system):
    for candidates in ([iter(["ten", "one two"])], np.array([["ten", "one two"]])):
        [best] = toy_system.rerank(iter(["eins zwei"]), iter(candidates))
        assert (best.text, type(best.text)) == ("one two", str)
    assert toy_system.translate(np.array(["eins zwei"]))[0].text == "one two"


@pytest.mark.parametrize("options", [{}, {"exact": True}, {"mode": "rerank"}])
def test_a_hosts_autocast_and_default_type_change_nothing(trained, toy_system, options):
    [expected] = toy_system.translate(["eins zwei"], **options)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu", torch.bfloat16):
            assert nc.System.load(trained, "cpu").translate(["eins zwei"], **options) == [expected]
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_decoder_serves_several_threads(toy_system):
    decoder, threads = toy_system.decoder(), torch.get_num_threads()
    batches = [toy.pairs(size, 7)[0] for size in (1, 300, 2, 200)]
    with ThreadPoolExecutor(4) as pool:
        for lines, found in zip(batches, pool.map(decoder, batches), strict=True):
            assert [one.text for one in found] == [one.text for one in decoder(lines)]
    assert torch.get_num_threads() == threads


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_load_and_translate():
    program = """
import os, signal, nc
def translate():
    return nc.System.load(device="cpu", threads=2).translate(["Wo ist der Bahnhof?"])[0].text
translate()
if not os.fork():
    signal.alarm(30)
    print(translate())
else:
    os.wait()
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=90
    )
    assert "station" in done.stdout


def test_output_never_replaces_standard_input_or_a_file_of_the_system(cli, copied, tmp_path):
    source = toy.write_lines(tmp_path / "de", ["eins"])
    with source.open() as redirected:
        done = toy.run_process(
            toy.command("decode", "--system", copied, "-o", source), stdin=redirected
        )
    assert b"also an input" in done.stderr
    assert source.read_text() == "eins\n"
    for verb in (
        ["decode", "--input-format", "lines", "-i"],
        ["score", "--target"],
        ["rerank", "--source", source, "--candidates"],
    ):
        for file in ("system.toml", "lm.safetensors"):
            assert "also an input" in cli.refuses(
                *verb, source, "--system", copied, "-o", copied / file
            )


def test_imports_point_down_the_layers():
    layers = "cli server workflows evaluation training interop system documents decoding memory"
    order = (
        f"{layers} protection selection scoring search backends models corpus text storage".split()
    )
    for place, layer in enumerate(order):
        for file in (toy.ROOT / "src/nc" / layer).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_text("utf-8"))):
                if isinstance(node, ast.ImportFrom) and node.module.startswith("nc."):
                    assert node.module.split(".")[1] not in order[:place], file


def test_each_call_gets_its_own_options_and_the_latest_glossary(bundled):
    line, terms = ["Der Hund schläft."], {"Hund": "hound"}
    assert len(bundled.translate(line, nbest=3)[0].nbest) == 3
    assert len(bundled.translate(line, nbest=2)[0].nbest) == 2
    assert "hound" in bundled.translate(line, glossary=terms)[0].text
    terms["Hund"] = "mutt"
    assert "mutt" in bundled.translate(line, glossary=terms)[0].text
    assert "mutt" not in bundled.translate(line)[0].text


@pytest.mark.parametrize("is_enabled", [True, False])
def test_many_lines_leave_the_garbage_collector_as_it_was(bundled, is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    try:
        bundled.translate(["Danke."] * 300)
        with pytest.raises(nc.Error):
            bundled.translate([nc.Input("", prefix="x")] * 300)
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()
