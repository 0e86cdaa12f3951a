"""What can be checked of the CUDA path without a GPU."""

from unittest import mock

import pytest
import torch
import toy
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from nc.models.lexicon import Lexicon
from nc.search import beam
from nc.search.beam import BeamSearch, Rules, Scorers
from nc.search.objective import Objective
from nc.search.steppers import DirectProposer, LanguageModelScorer, LexiconScorer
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


def run_and_tape(step, device):
    with Tape() as tape:
        step()
    return tape.replay


@pytest.mark.parametrize("replay", [False, True])
@pytest.mark.parametrize("options", [{"mode": "direct"}, {}, {"exact": True}, {"mode": "rerank"}])
def test_the_branches_that_a_gpu_takes_give_the_same_results(
    toy_system, monkeypatch, options, replay
):
    lines = toy.pairs(12, 8)[0]
    expected = toy_system.translate(lines, nbest=5, **options)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    monkeypatch.setattr(torch.cuda, "current_stream", mock.Mock())
    monkeypatch.setattr(beam, "run_and_record", run_and_tape)
    monkeypatch.setattr(toy_system.workers, "cuda_graphs", replay)
    for a, b in zip(toy_system.translate(lines, nbest=5, **options), expected, strict=True):
        assert [one.text for one in a.nbest] == [one.text for one in b.nbest]
        assert a.log_probs == pytest.approx(b.log_probs, abs=1e-3)


def test_steps_stay_on_the_device_and_never_read_from_it():
    """Fake tensors refuse to mix devices, and have no values for the host to wait for."""
    letters, device = toy.letters(), torch.device("meta")
    with FakeTensorMode(), torch.inference_mode():
        with device:
            direct, lm = (toy.random_model(r, letters, letters).network for r in ("direct", "lm"))
            ids, some = torch.zeros(4, 7, dtype=torch.long), torch.zeros(2, dtype=torch.long)
            lexicon = Lexicon(torch.zeros(len(letters), 4).long(), torch.zeros(len(letters), 4))
        for network in (direct, lm):
            network.decoder.sinusoids = network.decoder.sinusoids.to(device)
            network.freeze()
        direct.encoder.sinusoids = direct.decoder.sinusoids
        source = Padded(ids, ids == 0)
        cheap = {
            "channel": LexiconScorer(lexicon, source, len(letters), 5),
            "lm": LanguageModelScorer(lm, 4, 5),
        }
        rules = Rules(Objective({"direct": 1, "channel": 0.3, "lm": 0.5}), 5, 10, 8, some, some)
        search = BeamSearch(Scorers(DirectProposer([direct], source, 5), cheap), rules, source.mask)
        for _ in range(2):
            search._reserve(1)
            search._step()
            search._select(some)
    assert {tensor.device for tensor in (*search._live, *search._finished)} == {device}
