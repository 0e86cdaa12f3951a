"""Each backend against plain PyTorch, and what can be checked of CUDA without a GPU."""

import contextlib
import re
from unittest import mock

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import toy
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

import nc
from nc.backends import choose_backend, cuda, onednn
from nc.backends.cpu import CpuOps
from nc.models.lexicon import Lexicon
from nc.search.beam import BeamSearch, Rules, Scorers
from nc.search.followers import DirectScorer, LanguageModelScorer, LexiconScorer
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


def assert_as_on_plain_pytorch(system, folder, options):
    lines, plain = toy.pairs(12, 8)[0], nc.System.load(folder, "cpu", plain=True)
    for a, b in zip(
        *(one.translate(lines, nbest=5, **options) for one in (system, plain)), strict=True
    ):
        assert [one.text for one in a.nbest] == [one.text for one in b.nbest]
        assert a.log_probs == pytest.approx(b.log_probs, abs=1e-3)


@pytest.mark.parametrize("options", MODES)
def test_the_cpu_backend_gives_the_same_results(toy_system, trained, options):
    assert_as_on_plain_pytorch(toy_system, trained, options)


def test_the_cpu_backend_does_without_onednn(trained, monkeypatch):
    monkeypatch.setattr(onednn, "VECTORS", None)
    monkeypatch.setattr(onednn, "_onednn_product", None)
    assert_as_on_plain_pytorch(nc.System.load(trained, "cpu"), trained, {})


@pytest.mark.parametrize("graphs", [False, True])
@pytest.mark.parametrize("options", MODES)
def test_the_cuda_backends_logic_gives_the_same_results(trained, monkeypatch, options, graphs):
    monkeypatch.setattr(torch.cuda, "current_stream", mock.Mock())
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(cuda, "graph_recorder", lambda device: mock.Mock(record=run_and_tape))
    backend = cuda.CudaBackend(torch.device("cpu"), torch.float32, None, graphs)
    backend._search_limits = lambda: (10**6, 10**9)
    with mock.patch("nc.system.api.choose_backend", return_value=backend):
        system = nc.System.load(trained)
    assert_as_on_plain_pytorch(system, trained, options)


@pytest.mark.skipif(not onednn.VECTORS, reason="needs oneDNN")
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(3, 8, 8), (50, 8, 24), (333, 24, 8)])
def test_onednns_product_and_its_gradients_equal_pytorchs(rows, inputs, outputs):
    sizes = (rows, inputs), (outputs, inputs), (outputs,)
    tensors = [torch.randn(size, requires_grad=True) for size in sizes]
    ours, theirs = onednn.Product.apply(*tensors), F.linear(*tensors)
    torch.testing.assert_close(ours, theirs)
    gradients = [torch.autograd.grad(y.sin().sum(), tensors) for y in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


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
    with FakeTensorMode(), torch.inference_mode():
        with device:
            direct, lm = (toy.random_model(r, letters, letters).network for r in ("direct", "lm"))
            ids, some = torch.zeros(4, 7, dtype=torch.long), torch.zeros(2, dtype=torch.long)
            lexicon = Lexicon(torch.zeros(len(letters), 4).long(), torch.zeros(len(letters), 4))
        for network in (direct, lm):
            network.decoder.sinusoids = network.decoder.sinusoids.to(device)
            network.use(backend.ops)
            network.freeze()
        direct.encoder.sinusoids = direct.decoder.sinusoids
        source = Padded(ids, ids == 0)
        partial = {
            "channel": LexiconScorer(lexicon, source, len(letters), 5),
            "lm": LanguageModelScorer([backend.stepper(lm, None, 4, 5)]),
        }
        rules = Rules(
            Weights(features={"direct": 1, "channel": 0.3, "lm": 0.5}), 5, 10, 8, some, some
        )
        search = BeamSearch(
            Scorers(DirectScorer([backend.stepper(direct, source, 4, 5)]), partial),
            rules,
            source.mask,
            backend,
        )
        for _ in range(2):
            search._reserve(1)
            search._step()
            search._select(some)
    assert {tensor.device for tensor in (*search._live, *search._finished)} == {device}


@pytest.mark.parametrize(
    ("width", "sentences", "expected"),
    [(256, 1, [(1, 1)]), (256, 16, [(8, 1), (8, 1)]), (512, 16, [(16, 2)])],
)
def test_a_few_sentences_share_the_cores_as_suits_the_models(width, sentences, expected):
    backend = choose_backend("cpu", threads=2)
    backend.expect(width)
    done = backend.map(lambda batch: torch.get_num_threads(), np.full(sentences, 10))
    assert [(len(batch), threads) for batch, threads in done] == expected
