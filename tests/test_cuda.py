import warnings

import pytest
import torch
import toy

import nc
from nc.backends import cuda_attention
from nc.training.loop import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

MODES = [{"mode": "direct"}, {}, {"exact": True}, {"mode": "rerank", "list_size": 8}]
MODES += [{"glossary": {"eins": "two"}}, {"sample": True}]


@pytest.mark.parametrize("replay", [False, True])
@pytest.mark.parametrize("options", MODES)
def test_float32_equals_cpu(trained, toy_system, monkeypatch, options, replay):
    monkeypatch.setattr(cuda_attention, "_BUSY_HEADS", 50)  # the long list is then a large batch
    on_gpu = nc.System.load(trained, "cuda", precision="float32", cuda_graphs=replay)
    for lines in (toy.pairs(60, 8)[0], toy.pairs(3, 9)[0]):
        found, expected = on_gpu.translate(lines, **options), toy_system.translate(lines, **options)
        assert [one.text for one in found] == [one.text for one in expected]
        for a, b in zip(found, expected, strict=True):
            assert a.log_probs == pytest.approx(b.log_probs, abs=1e-3)


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_half_precision_scores_are_close(trained, toy_system, precision):
    on_gpu = nc.System.load(trained, "cuda", precision=precision)
    for a, b in zip(
        on_gpu.score(*toy.pairs(20, 8)), toy_system.score(*toy.pairs(20, 8)), strict=True
    ):
        assert a == pytest.approx(b, abs=0.3)


@pytest.mark.parametrize(("options", "per_step"), [({}, 0), ({"exact": True}, 1)])
def test_the_host_waits_for_the_latest_step_at_most_once(options, per_step):
    system = toy.random_system(device="cuda")
    system.models.backend.graphs = False

    def waits_and_steps(line):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                [found] = toy.hypotheses(system, [line], lenpen=5, **options)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        waits = sum("called a synchronizing" in str(warning.message) for warning in caught)
        return waits, len(found[0].ids)

    (few, short), (more, long) = waits_and_steps("ab"), waits_and_steps("abcdefghijklmnop")
    assert long > short
    assert more - few <= per_step * (long - short)


def test_training_learns_and_resumes(cli, data, tmp_path, monkeypatch):
    update, devices = Trainer._update, set()

    def watched(self, *arguments):
        devices.add((loss := update(self, *arguments)).device.type)
        return loss

    monkeypatch.setattr(Trainer, "_update", watched)
    flags = [
        "--recipe",
        data / "recipe.toml",
        "--data",
        data,
        "--out",
        tmp_path,
        "--device",
        "cuda",
    ]
    cli("train", "direct", *flags, "--steps", 50)
    assert "resuming after step 50" in cli("train", "direct", *flags, "--steps", 400).err
    cli("train", "lm", *flags, "--steps", 50)
    sources, targets = toy.pairs(30, 9)
    found = nc.System.load(tmp_path, "cuda").translate(sources, mode="direct")
    assert sum(one.text == target for one, target in zip(found, targets, strict=True)) >= 24
    assert devices == {"cuda"}
