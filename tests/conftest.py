import logging
import shutil
import signal
from typing import NamedTuple

import hypothesis
import pytest
import toy

import nc
from nc.cli import main

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=150, database=None
)
hypothesis.settings.load_profile("seeded")


class Result(NamedTuple):
    status: int
    out: str
    err: str


class CommandLine:
    """Runs verbs in this process, which spares importing PyTorch again."""

    def __init__(self, capsys):
        self._capsys = capsys

    def attempt(self, *arguments):
        self._capsys.readouterr()
        handlers, status = (
            {one: signal.getsignal(one) for one in (signal.SIGINT, signal.SIGTERM)},
            0,
        )
        try:
            main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        return Result(status, *self._capsys.readouterr())

    def __call__(self, *arguments):
        result = self.attempt(*arguments)
        assert result.status == 0, result.err
        return result

    def refuses(self, *arguments):
        """The one line that a failing command ends with."""
        result = self.attempt(*arguments)
        last = result.err.splitlines()[-1]
        assert result.status != 0
        assert last.startswith("noisy-channel: ")
        assert "Traceback" not in result.err
        return last


@pytest.fixture(autouse=True)
def log_as_a_library():
    """The command line takes the log over, and would hide it from `caplog` in later tests."""
    log = logging.getLogger("nc")
    log.handlers, log.propagate = [], True


@pytest.fixture
def cli(capsys):
    return CommandLine(capsys)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return toy.write_corpus(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def trained(data, tmp_path_factory):
    """The folder of an untuned toy system with every kind of model. Copy it to change it."""
    folder = tmp_path_factory.mktemp("trained") / "system"
    for name in ("direct", "direct-2", "channel", "lm", "r2l"):
        flags = ["--recipe", data / "recipe.toml", "--data", data, "--out", folder]
        main(["train", name, "--device", "cpu", *map(str, flags)])
    return folder


@pytest.fixture
def copied(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copied")


@pytest.fixture(scope="session")
def toy_system(trained):
    return nc.System.load(trained, "cpu")


@pytest.fixture(scope="session")
def bundled():
    return nc.System.load(device="cpu")
