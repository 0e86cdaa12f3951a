import contextlib
import json
import os
import socket
import subprocess
import sys
import time

import pytest
import torch
import toy

from nc.storage import tensor_file

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--local-addr", "127.0.0.1"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def on_two_ranks(*arguments):
    meeting = ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    result = toy.run_process([*TORCHRUN, *meeting, "--nproc-per-node", 2, "-m", "nc", *arguments])
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout.decode()


def training_flags(data, tmp_path, name, extra):
    recipe = toy.RECIPE.replace("learning_rate = 1e-2", "learning_rate = 1e-3") + extra
    (tmp_path / "recipe.toml").write_text(recipe)
    return ["train", name, "--recipe", tmp_path / "recipe.toml", "--data", data, "--device", "cpu"]


@pytest.mark.parametrize(("name", "accumulate"), [("direct", 2), ("lm", 3)])
def test_two_ranks_reach_one_ranks_weights_and_resume_as_one(cli, data, tmp_path, name, accumulate):
    extra = f"accumulate = {accumulate}\nschedule = 'inverse_sqrt'\nwarmup = 2"
    flags = training_flags(data, tmp_path, name, extra)
    cli(*flags, "--out", tmp_path / "one", "--steps", 20)
    on_two_ranks(*flags, "--out", tmp_path / "two", "--steps", 14)
    assert "resuming after step 14" in cli(*flags, "--out", tmp_path / "two", "--steps", 20).err
    one, two = (
        tensor_file.read(tmp_path / f"{out}.work" / name / "checkpoint.safetensors", "checkpoint")[
            1
        ]
        for out in ("one", "two")
    )
    weights = [tensor_file.section(tensors, "network") for tensors in (one, two)]
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)


def test_sharded_decoding_equals_unsharded(cli, trained, tmp_path):
    source = toy.write_lines(tmp_path / "de", ["", *toy.pairs(20, 7)[0]])
    flags = ["decode", "--system", trained, "-i", source, "--device", "cpu"]
    assert on_two_ranks(*flags) == cli(*flags).out


@pytest.mark.parametrize(("verb", "flag"), [("score", "--target"), ("rerank", "--candidates")])
def test_sharded_scoring_equals_unsharded(cli, trained, tmp_path, verb, flag):
    sources, targets = toy.pairs(21, 7)
    files = toy.write_lines(tmp_path / "de", sources), toy.write_lines(tmp_path / "en", targets)
    flags = [verb, "--system", trained, "--source", files[0], flag, files[1], "--device", "cpu"]
    flags += ["--format", "jsonl"] if verb == "rerank" else []

    def log_probs(output):
        records = map(json.loads, output.splitlines())
        return [record.get("log_probs", record) for record in records]

    sharded, whole = log_probs(on_two_ranks(*flags)), log_probs(cli(*flags).out)
    assert len(whole) == 21
    assert sharded == [pytest.approx(record, abs=1e-4) for record in whole]


def test_when_one_rank_dies_the_other_exits(data, tmp_path):
    """Without torchrun, which would hide a hang by killing the survivor itself."""
    flags = training_flags(data, tmp_path, "direct", "save_minutes = 0\npatience = 9999")
    command = toy.command(*flags, "--out", tmp_path / "out", "--steps", 10**6, "--threads", 1)
    world = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    with contextlib.ExitStack() as running:
        processes = []
        for rank in "01":
            environment = os.environ | world | {"RANK": rank, "LOCAL_RANK": rank}
            process = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
            processes.append(running.enter_context(process))
            running.callback(process.kill)
        deadline = time.monotonic() + 100
        while not (tmp_path / "out.work/direct/checkpoint.safetensors").exists():
            assert time.monotonic() < deadline
            time.sleep(0.1)
        processes[1].kill()
        _, errors = processes[0].communicate(timeout=60)
    assert processes[0].returncode == 1
    assert "lost contact with another rank" in errors
