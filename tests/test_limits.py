import gzip
import sys

import pytest
import toy

from nc import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
resource = pytest.importorskip("resource")
CAP = 1500 << 20


def under_cap(*arguments):
    result = toy.run_process(
        toy.command(*arguments),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
    )
    return result.returncode, (result.stdout + result.stderr).decode()


@pytest.fixture
def huge(tmp_path):
    """Pairs whose 100th source line is larger than the cap."""
    sources, targets = toy.pairs(200)
    before, after = "\n".join(sources[:100]), "\n".join(["", *sources[100:]])
    members = [gzip.compress(before.encode()), gzip.compress(after.encode())]
    members[1:1] = [gzip.compress(b"x" * (CAP // 200))] * 201
    (tmp_path / "huge.de.gz").write_bytes(b"".join(members))
    return tmp_path / "huge.de.gz", toy.write_lines(tmp_path / "huge.en", targets)


def test_decoding_refuses_a_line_that_is_larger_than_memory(huge):
    status, output = under_cap("decode", "--device", "cpu", "-i", huge[0])
    assert status == 1
    assert f"line 100: longer than the limit of {limits.LINE_CHARACTERS:,}" in output


def test_preparing_drops_a_line_that_is_larger_than_memory(data, huge, tmp_path):
    text = ["--source", huge[0], "--target", huge[1], "--out", tmp_path / "corpus"]
    valid = ["--valid-source", data / "valid.de", "--valid-target", data / "valid.en"]
    status, output = under_cap("prepare", *text, *valid)
    assert status == 0
    assert "kept 199, dropped 1 (1 too long)" in output


@pytest.mark.parametrize(
    ("flag", "limit"),
    [
        ("--beam", limits.BEAM),
        ("--nbest", limits.BEAM),
        ("--list-size", limits.BEAM),
        ("--k2", limits.K2),
    ],
)
def test_a_search_past_its_limit_is_refused(cli, flag, limit):
    assert f"less than or equal to {limit}" in cli.refuses("decode", flag, limit + 1)


def test_too_many_candidates_are_refused_at_the_first_one_over(cli, tmp_path):
    source = toy.write_lines(tmp_path / "de", ["Hallo"])
    half = toy.write_lines(tmp_path / "nbest", ["0 ||| a ||| -1"] * (limits.CANDIDATES // 2 + 9))
    flags = ["--source", source, "--candidates", half, half, "--feature", "score=1"]
    assert f"line {limits.CANDIDATES // 2 - 8}: sentence 0 has over" in cli.refuses(
        "rerank", *flags
    )
