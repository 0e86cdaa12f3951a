"""Each backend against plain PyTorch, and what can be checked of CUDA without a GPU."""

import contextlib
import gc
import re
import subprocess
import sys
import weakref
from unittest import mock

import numpy as np
import pytest
import torch
import toy
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

import nc
from nc.backends import choose_backend, cuda, cuda_attention
from nc.backends.cpu import CpuOps
from nc.backends.int8 import quantise
from nc.backends.onnx.compiler import Compiler
from nc.backends.onnx.fallback import Settings
from nc.backends.stepper import Stepper
from nc.models.lexicon import Lexicon
from nc.models.ops import attend
from nc.search.beam import BeamSearch, Scorers
from nc.search.followers import DirectScorer, LanguageModelScorer, LexiconScorer
from nc.search.logit_mask import LogitMask
from nc.search.rules import Margins, Rules
from nc.selection.weights import Weights
from nc.text.batches import Padded


class Tape(TorchDispatchMode):
    """Replays a step as a CUDA graph does: the same operations on the same inputs, no Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        assert operation is not torch.ops.aten._local_scalar_dense.default
        result = operation(*arguments, **(keywords or {}))
        self.calls.append((operation, (arguments, keywords or {}), result))
        return result

    def replay(self):
        fresh = {}
        for operation, inputs, recorded in self.calls:
            arguments, keywords = tree_map(lambda one: fresh.get(id(one), one), inputs)
            results = tree_leaves(operation(*arguments, **keywords))
            fresh.update(zip(map(id, tree_leaves(recorded)), results, strict=True))


def run_and_tape(step):
    with Tape() as tape:
        step()
    return tape.replay


MODES = [{"mode": "direct"}, {}, {"exact": True}, {"mode": "rerank"}]

EVERYDAY = [
    row.split("\t")[0]
    for row in (toy.ROOT / "tests/fixtures/everyday.tsv").read_text("utf-8").splitlines()
]


def texts(system, lines, **options):
    return [one.text for one in system.translate(lines, **options)]


def assert_as_on_plain_pytorch(system, folder, options):
    lines, plain = toy.pairs(12, 8)[0], nc.System.load(folder, "cpu", plain=True)
    for a, b in zip(
        *(
            one.translate(lines, nbest=1 if "sample" in options else 5, **options)
            for one in (system, plain)
        ),
        strict=True,
    ):
        assert [one.text for one in a.nbest] == [one.text for one in b.nbest]
        assert a.log_probs == pytest.approx(b.log_probs, abs=1e-3)
    assert texts(system, lines, **options) == texts(plain, lines, **options)


@pytest.mark.parametrize("options", MODES)
def test_the_cpu_backend_gives_the_same_results(toy_system, trained, options):
    assert_as_on_plain_pytorch(toy_system, trained, options)


@pytest.mark.parametrize("options", MODES)
def test_wide_networks_are_compiled_apart_with_the_same_results(trained, options):
    system = nc.System.load(trained, "cpu")
    system.models.backend.expect(512)
    assert_as_on_plain_pytorch(system, trained, options)


@pytest.mark.parametrize("options", [{}, {"sample": True}, {"glossary": {"Hund": "hound"}}])
def test_pruned_sampled_and_constrained_searches_equal_plain_pytorchs(bundled, options):
    plain = nc.System.load(device="cpu", plain=True)
    for lines in (
        EVERYDAY[:1],
        EVERYDAY,
        ["Der Hund kostet 19,99 €, 7 € und 3 €, nicht 8 € oder 5 €."],
    ):
        assert texts(bundled, lines, **options) == texts(plain, lines, **options)


def test_a_search_is_compiled_once_for_any_batch():
    system = nc.System.load(device="cpu")
    system.translate(EVERYDAY[:1])
    with mock.patch("onnxruntime.InferenceSession", side_effect=AssertionError):
        assert len(system.translate(EVERYDAY[1:7])) == 6


def test_a_system_gives_its_memory_back_without_a_garbage_collection():
    system = nc.System.load(device="cpu")
    system.translate(EVERYDAY[:1])
    backend = weakref.ref(system.models.backend)
    gc.disable()
    try:
        del system
        assert backend() is None
    finally:
        gc.enable()


FORK = """
import os, sys, nc
system = nc.System.load(device="cpu", threads=2)
system.models.backend.expect(512)
system.translate(["Danke."], mode="direct")
system.models.backend._compiler._compiler._lock.acquire()  # as a thread that is compiling does
if os.fork():
    sys.exit(os.wait()[1])
print(system.translate(["Danke."], mode="direct")[0].text)
"""


def test_a_forked_child_translates_and_ends():
    done = subprocess.run(["timeout", "30", sys.executable, "-c", FORK], capture_output=True)
    assert (done.returncode, done.stdout[:5]) == (0, b"Thank")


@pytest.mark.parametrize(
    ("function", "is_compiled"),
    [
        (lambda x: x[::2, 1::3], True),
        (lambda x: x / x.shape[1], True),
        (lambda x: torch.where(condition=x > 3, input=x, other=x + 1), False),
        (lambda x: x / x.shape[0], False),
        (lambda x: x + 1 if x.sum(0).sum(0) > 99 else x, False),
        (lambda x: x[x > 3], False),
        (lambda x: x.sin(), False),
    ],
)
def test_the_tracer_is_right_or_gives_way_to_plain_pytorch(caplog, function, is_compiled):
    backend = choose_backend("cpu")
    for rows in (2, 5, 3):
        x = torch.arange(rows * 6.0).view(rows, 6)
        torch.testing.assert_close(backend.call(function, x), function(x))
    assert caplog.text.count("plain PyTorch") == (not is_compiled)


def test_decoding_goes_on_without_onnx_runtime_and_says_so_once(cli, tmp_path):
    source = toy.write_lines(tmp_path / "de", EVERYDAY[:3])
    program = "import sys; sys.modules['onnxruntime'] = None; from nc.cli import main; main()"
    done = toy.run_process([sys.executable, "-c", program, "decode", "-i", source], text=True)
    assert done.stderr.count("plain PyTorch") == 1
    with mock.patch("onnxruntime.InferenceSession") as session:
        assert done.stdout == cli("decode", "-i", source, "--backend", "plain").out
    assert not session.called


@pytest.mark.parametrize("width", [192, 512])
def test_int8_is_close_despite_an_outlier_and_a_row_ignores_the_others(width):
    torch.manual_seed(0)
    nn = torch.nn
    layers = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 700), nn.Linear(700, width))
    x, backend = torch.randn(9, width), choose_backend("cpu")
    with torch.inference_mode():
        layers[0].weight[0] *= 100  # which would leave the other inputs a level or two
        layers[1].weight[:, 0] /= 100
        exact = layers(x)
        quantise(layers, lambda: layers(torch.randn(100, width)))
        rounded = backend.call(layers, x)
        assert 1e-3 < (rounded - exact).norm() / exact.norm() < 0.04
        assert (rounded - layers(x)).norm() / exact.norm() < 1e-3
        assert backend.call(layers, x[:2]).equal(rounded[:2])
    assert sum(one.dim() == 2 for one in layers.parameters()) == (width <= 256)


def test_int8_searches_but_leaves_score_and_the_exact_search_alone(bundled):
    rounded = nc.System.load(device="cpu", precision="int8")
    ours, theirs = (one.translate(EVERYDAY) for one in (rounded, bundled))
    assert sum(a.text == b.text for a, b in zip(ours, theirs, strict=True)) >= 0.8 * len(EVERYDAY)
    assert ours[0].log_probs != theirs[0].log_probs
    targets = [one.text for one in theirs]
    assert rounded.score(EVERYDAY, targets) == bundled.score(EVERYDAY, targets)
    assert rounded.translate(EVERYDAY[:2], exact=True) == bundled.translate(
        EVERYDAY[:2], exact=True
    )


def test_decoding_writes_no_cache_and_keeps_no_telemetry(tmp_path, monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME", "TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    assert b"Thank" in toy.run_process(toy.command("decode"), input=b"Danke.").stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("graphs", [False, True])
@pytest.mark.parametrize("options", [*MODES, {"sample": True}, {"glossary": {"eins": "two"}}])
def test_the_cuda_backends_logic_gives_the_same_results(trained, monkeypatch, options, graphs):
    monkeypatch.setattr(torch.cuda, "current_stream", mock.Mock())
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(cuda, "graph_recorder", lambda device: mock.Mock(record=run_and_tape))
    monkeypatch.setattr(cuda_attention, "_BUSY_HEADS", 8)
    backend = cuda.CudaBackend(torch.device("cpu"), torch.float32, None, graphs)
    backend._search_limits = lambda: (10**6, 10**9)
    with mock.patch("nc.system.api.choose_backend", return_value=backend):
        system = nc.System.load(trained)
    assert_as_on_plain_pytorch(system, trained, options)


@pytest.mark.parametrize("sentences", [1, 4, 7])
@pytest.mark.parametrize(
    ("length", "size", "mask_rows"), [(5, 20, 1), (9, 9, 9), (9, 9, 0), (5, 70, 5)]
)
@pytest.mark.parametrize("is_cache", [False, True])
def test_the_gpus_ways_to_attend_equal_the_plain_one(
    monkeypatch, sentences, length, size, mask_rows, is_cache
):
    monkeypatch.setattr(cuda_attention, "_BUSY_HEADS", 0)
    torch.manual_seed(0)
    queries, (keys, values) = torch.randn(sentences, length, 8), torch.randn(2, sentences, size, 8)
    mask = (torch.rand(sentences, 1, mask_rows, size) < 0.7).float().log() if mask_rows else None
    if is_cache and mask_rows:
        keys, values = (one.transpose(0, 1).contiguous().transpose(0, 1) for one in (keys, values))
        mask = mask.expand(-1, -1, length, -1)
    arguments = queries, keys, values, mask, 2
    torch.testing.assert_close(cuda_attention.attend(*arguments), attend(*arguments))


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = CpuOps().dropout(torch.ones(301, 333), 0.3)
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


def test_the_networks_have_no_branch_on_the_device():
    for file in (toy.ROOT / "src/nc/models").glob("*.py"):
        assert not re.search(r"is_cpu|is_cuda|device\.type|mkldnn", file.read_text("utf-8")), file


def test_steps_stay_on_the_device_and_never_read_from_it():
    """Fake tensors refuse to mix devices, and have no values for the host to wait for."""
    letters, device = toy.letters(), torch.device("meta")
    backend = cuda.CudaBackend(device, torch.float32, None, False)
    logit_mask = LogitMask(letters, device)
    with FakeTensorMode(allow_non_fake_inputs=True), torch.inference_mode():
        with device:
            direct, lm = (toy.random_model(r, letters, letters).network for r in ("direct", "lm"))
            ids, some = torch.zeros(4, 7, dtype=torch.long), torch.zeros(2, dtype=torch.long)
            lexicon = Lexicon(torch.zeros(len(letters), 4).long(), torch.zeros(len(letters), 4))
        for network in (direct, lm):
            network.decoder.sinusoids = network.decoder.sinusoids.to(device)
            network.use(backend.ops)
        direct.encoder.sinusoids = direct.decoder.sinusoids
        source = Padded(ids, ids == 0)

        def stepper(network, read):
            return Stepper.start(network, backend, read, backend.cache(network, 4, 5, 3, False))

        partial = {
            "channel": LexiconScorer.start(lexicon, source, len(letters), 5),
            "lm": LanguageModelScorer(stepper(lm, None)),
        }
        weights = Weights(features={"direct": 1, "channel": 0.3, "lm": 0.5})
        rules = Rules(weights, 5, 10, 8, logit_mask, Margins(4, 4))
        scorers = Scorers(DirectScorer((stepper(direct, source),)), partial)
        search = BeamSearch.start(rules, scorers, source.mask, 3)
        for _ in range(2):
            search = backend.select(search.step(backend), some)
    assert {leaf.device for leaf in tree_leaves(search) if torch.is_tensor(leaf)} == {device}


@pytest.mark.parametrize(
    ("width", "sentences", "expected"),
    [(256, 1, [(1, 1)]), (256, 16, [(8, 1), (8, 1)]), (512, 16, [(16, 2)])],
)
def test_a_few_sentences_share_the_cores_as_suits_the_models(width, sentences, expected):
    backend = choose_backend("cpu", threads=2)
    backend.expect(width)
    done = backend.map(lambda batch: torch.get_num_threads(), np.full(sentences, 10))
    assert [(len(batch), threads) for batch, threads in done] == expected


@pytest.mark.parametrize(
    ("width", "precision", "is_int8"),
    [(512, None, True), (256, None, False), (512, "float32", False)],
)
def test_int8_is_the_default_for_wide_networks_and_frees_their_weights(width, precision, is_int8):
    model = toy.random_model("direct", toy.letters(), toy.letters(), width=width, ffn=width)
    before = sum(map(torch.numel, model.network.parameters()))
    choose_backend("cpu", precision=precision).adopt(model)
    assert (sum(map(torch.numel, model.network.parameters())) < before / 10) == is_int8


def test_int8_leaves_the_bands_of_an_adaptive_softmax_alone():
    model = toy.random_model("lm", None, toy.letters(), width=1024, band_factor=2, decoder_layers=1)
    ids, network = torch.arange(2, 26)[None], model.network
    with torch.inference_mode():
        exact = network.tokens.log_probs(network(None, ids))
        choose_backend("cpu").adopt(model)
        assert (network.tokens.log_probs(network(None, ids)) - exact).abs().max() < 0.3


def test_tracing_holds_no_activation_that_the_function_is_done_with():
    left = []

    def chain(x):
        for _ in range(5):
            left.append(weakref.ref(x := x + 1))
        assert [one() is not None for one in left] == [False] * 4 + [True]
        return x

    assert Compiler().call(Settings(1, False), chain, torch.zeros(2)).tolist() == [5, 5]


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("options", [{}, {"mode": "direct", "beam": 1}])
def test_the_bundled_system_never_falls_back_to_plain_pytorch(caplog, precision, options):
    system = nc.System.load(device="cpu", precision=precision)
    lines = [f"Ich sehe {count} Hunde{' und Katzen' * (count % 4)}." for count in range(2, 30)]
    together = system.translate(lines, **options)
    assert [system.translate([line], **options)[0].text for line in lines[:4]] == [
        one.text for one in together[:4]
    ]
    assert "plain PyTorch" not in caplog.text


@pytest.mark.parametrize("width", [128, 512])
def test_greedy_search_on_a_cpu_takes_batches_no_larger_than_five_beams_do(bundled, width):
    backend, networks = choose_backend("cpu"), [bundled.models.direct[0].network]
    backend.expect(width)
    assert backend.search_tokens(networks, 1) == backend.search_tokens(networks, 5)
