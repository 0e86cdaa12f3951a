"""Whatever a file holds, a reader gives a result or one of our own errors."""

import shutil

import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

import nc
from nc.corpus.formats import read_sides
from nc.corpus.sources import Data, Parallel, Reader
from nc.corpus.tables import Side
from nc.interop.fairseq import Checkpoint, read_dictionary
from nc.interop.nbest import read_candidates
from nc.models.model import Model
from nc.system.config import SystemConfig
from nc.text.lines import clean, read_lines
from nc.training.recipe import Recipe

FAIRSEQ = toy.ROOT / "tests/fixtures/fairseq"
STORED = toy.ROOT / "tests/fixtures/format-1/system"
FRAGMENTS = [
    *(
        b"\n",
        b"\r\n",
        b"\t",
        b" ",
        b"|||",
        b" ||| ",
        b"0",
        b"1",
        b"-",
        b"9" * 5000,
        b"1e999",
        b"nan",
    ),
    *(
        b"=",
        b":",
        b'"',
        b"{",
        b"}",
        b"[",
        b"]",
        b"[" * 3000,
        b"null",
        b"true",
        b"H-0\t",
        b"P-0\t",
        b"@@",
    ),
    *(b"\xff", b"\x00", b"\xef\xbb\xbf", "²٣▁".encode(), b"\\ud800", b"\x1f\x8b", b"..", b"/"),
]
LISTS = [
    b"0 ||| a b ||| 0-0 ||| F0= -1 lm: -2 -3 ||| -1.5\n1 ||| c ||| F0= -2 lm: 1 2 ||| -2\n",
    b"S-0\tx\nH-0\t-1\ta@@ b\nD-0\t-1\tab\nP-0\t-1 -2\nH-1\t-2\tc\n",
    b'{"text": "a", "score": -1, "log_probs": {"direct": -2}}\n{"nbest": [{"text": "b"}]}\n',
]


def read_as(ending):
    def read(path):
        renamed = shutil.copy(path, path.with_name(f"{path.name}.{ending}"))
        return list(
            read_sides(renamed, [Side("source", "de"), Side("target", "en")][ending == "sgm" :])
        )

    return read


def read_tsv(path):
    parallel = Parallel(tsv=str(path))
    return list(Reader(Data(train=parallel), path.parent).pairs(parallel, "train"))


READERS = {
    "lines": (lambda path: list(read_lines(path)), ["Grüße\nbis bald\n".encode()]),
    "tsv": (read_tsv, [b'source\ttarget\na\tb\n"c ""d"""\te\n']),
    "csv": (read_as("csv"), [b'de,en\n"a, b",c\n']),
    "jsonl": (read_as("jsonl"), [b'{"translation": {"de": "a", "en": "b"}}\n']),
    "sgm": (read_as("sgm"), [b'<refset><doc sysid="r"><seg id="1">a & b</seg></doc></refset>']),
    "tmx": (
        read_as("tmx"),
        [b'<tmx><tu><tuv lang="de"><seg>a</seg></tuv><tuv lang="en"><seg>b</seg></tuv></tu></tmx>'],
    ),
    "n-best": (lambda path: read_candidates([path], ["x", "y"]), LISTS),
    "dictionary": (
        lambda path: read_dictionary(path, "de", FAIRSEQ / "2022/spm.de.model", None),
        [b"a 3\nb 2 #fairseq:overwrite\n"],
    ),
    "recipe": (Recipe.read, [toy.RECIPE.encode()]),
    "system": (lambda path: SystemConfig.read(path.parent), [STORED / "system.toml"]),
    "model": (Model.load, [STORED / "lm.safetensors"]),
    "checkpoint": (Checkpoint, [FAIRSEQ / "2019/lm/lm.pt"]),
}


@st.composite
def mutations(draw, samples):
    sample = draw(st.sampled_from(samples))
    content = bytearray(sample if isinstance(sample, bytes) else sample.read_bytes())
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, min(len(content), 6000)))
        inserted = draw(st.sampled_from(FRAGMENTS) | st.binary(max_size=2))
        content[start : start + draw(st.sampled_from([0, len(inserted), 3, 10**6]))] = inserted
    return bytes(content)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzzing") / "system.toml"


@pytest.mark.parametrize("name", READERS)
@given(draws=st.data())
def test_a_mutated_file_gives_a_result_or_one_line(path, name, draws):
    read, samples = READERS[name]
    path.write_bytes(draws.draw(mutations(samples)))
    try:
        assert read(path) is not None
    except nc.Error as error:
        assert path.name in str(error)


@given(st.lists(st.text(max_size=15), max_size=3))
def test_any_text_gets_one_line_that_is_blank_only_if_it_was(toy_system, lines):
    found = toy_system.translate(lines, models="DIR", beam=2)
    assert [bool(best.text.strip()) for best in found] == [bool(clean(line)) for line in lines]
    assert [best.text.count("\n") for best in found] == [line.count("\n") for line in lines]
