import bz2
import errno
import gzip
import lzma
import re
import tracemalloc
import unicodedata
from collections import Counter

import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

import nc
from nc import limits
from nc.protection.sentences import shortened
from nc.text.batches import by_length
from nc.text.lines import clean, lines_or_none, open_output, read_aligned, read_lines
from nc.text.vocabulary import EOS, Vocabulary

LINES = ["Schöne Grüße", "", "bis bald"]
TEXT = "".join(f"{line}\n" for line in LINES)


@pytest.fixture(scope="module")
def vocabulary():
    return Vocabulary.train(toy.pairs(300)[0] + ["zehn"] * 500, 330)


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.encode("utf-8-sig"),
        TEXT[:-1].encode(),
        TEXT.replace("bis", "\x1b[1;32mbis\x1b[0m").encode(),
        unicodedata.normalize("NFD", TEXT).encode(),
        TEXT.replace(" ", "\u00a0").encode(),
        TEXT.replace(" ", "  ").replace("\n", " \t\n").encode(),
        TEXT.replace("\n\n", "\n\u200b\n").encode(),
        *(TEXT.replace(" ", inside).encode() for inside in "\r\u2028\u2029\x85\v\f"),
        *(library.compress(TEXT.encode()) for library in (gzip, bz2, lzma)),
    ],
)
def test_files_as_people_save_them_read_like_the_clean_one(tmp_path, saved):
    (tmp_path / "text").write_bytes(saved)
    assert list(map(clean, read_lines(tmp_path / "text"))) == LINES


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1), ("utf-16-le", 1)])
def test_other_encodings_are_named_and_then_read(tmp_path, encoding, line):
    (tmp_path / "text").write_bytes(f"Hallo\n{TEXT}".encode(encoding))
    with pytest.raises(nc.Error, match=f"text, line {line}: not utf-8.*--encoding {encoding}( |$)"):
        list(read_lines(tmp_path / "text"))
    assert list(read_lines(tmp_path / "text", encoding)) == ["Hallo", *LINES]


@pytest.mark.parametrize("text", [TEXT, "one\ntwo"])
def test_old_mac_line_ends_are_not_taken_for_one_long_line(tmp_path, text):
    (tmp_path / "text").write_bytes(text.replace("\n", "\r").encode())
    assert list(read_lines(tmp_path / "text")) == text.splitlines()


def test_a_cut_off_archive_is_an_error(tmp_path):
    (tmp_path / "text.gz").write_bytes(gzip.compress(TEXT.encode() * 100)[:-12])
    with pytest.raises(nc.Error, match=r"cannot read .*text\.gz"):
        list(read_lines(tmp_path / "text.gz"))


def test_a_line_past_the_limit_is_refused(tmp_path):
    longest = "a" * limits.LINE_CHARACTERS
    with pytest.raises(nc.Error, match="line 2: longer than the limit"):
        list(read_lines(toy.write_lines(tmp_path / "text", [longest + "\r", longest + "a"])))


def test_different_line_counts_are_both_given(tmp_path):
    paths = toy.write_lines(tmp_path / "a", "12345"), toy.write_lines(tmp_path / "b", "123")
    with pytest.raises(nc.Error, match=r"a has 5, .*b has 3"):
        list(read_aligned(paths))


def test_blank_lines_at_the_end_of_one_side_count_for_nothing(tmp_path):
    paths = toy.write_lines(tmp_path / "a", ["1", "", " "]), toy.write_lines(tmp_path / "b", "1")
    assert list(read_aligned(paths)) == [["1", "1"]]


def test_utf_16_without_its_mark_gets_a_hint_that_works(tmp_path):
    (tmp_path / "text").write_bytes(TEXT.encode("utf-16-le"))
    with pytest.raises(nc.Error, match="--encoding utf-16-le"):
        list(read_lines(tmp_path / "text", "utf-16"))


def test_a_full_disk_names_the_output(tmp_path):
    with pytest.raises(OSError, match=r"out\.txt"), open_output(tmp_path / "out.txt"):
        raise OSError(errno.ENOSPC, "No space left on device")


def test_output_appears_whole_or_not_at_all(tmp_path):
    path = tmp_path / "out.gz"
    with open_output(path) as file:
        file.write("früher\n")
        assert not path.exists()
    with pytest.raises(ZeroDivisionError), open_output(path) as file:
        file.write(f"later {1 / 0}")
    assert gzip.decompress(path.read_bytes()).decode() == "früher\n"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("text", ["10²", "你好，吗？", "👍🏽 ok", "</s> <unk> <0x0A>", "a ||| b"])
def test_any_text_survives_the_vocabulary(vocabulary, text):
    [ids] = vocabulary.encode([text])
    assert vocabulary.decode(ids) == text
    assert ids.count(EOS) == 1


@given(st.text().map(clean).filter(lambda text: not {"▁", "\ufffd"} & set(text)))
def test_encoding_is_lossless(vocabulary, text):
    assert vocabulary.decode(vocabulary.encode([text])[0]) == text


def test_ids_are_in_order_of_frequency_and_line_ends_are_never_emitted(vocabulary):
    assert vocabulary.pieces[2] == "▁zehn"
    barred = {vocabulary.pieces[i] for i in vocabulary.never_emitted}
    assert {"<0x0A>", "<0x0D>", "<0x1B>", "<unk>"} <= barred


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        ("a b; c d e, f g h", ["a b;", "c d e, f g h"]),
        ("a b c, d e f g h", ["a b c,", "d e f g h"]),
        ("a b c d e f g h", ["a b c d", "e f g h"]),
    ],
)
def test_long_sentences_are_cut_at_clauses_then_spaces(line, parts):
    assert list(map(str.strip, shortened(line, lambda text: len(text.split()) <= 6))) == parts


@given(st.text('aB .,!?"“„;:()1。…<>/\t😀{}*-', max_size=60) | st.text())
def test_splitting_loses_nothing(bundled, line):
    def kept(text):
        text = text.replace("…", "...").translate(str.maketrans("—–‚‘’", "--'''"))
        return re.sub(
            r'[\s"„“”«»]', "", text.replace(",", ".").replace("ß", "ss").upper().casefold()
        )

    def written(tags):
        return "".join(one.opening + one.closing + written(one.inner) for one in tags)

    [found] = bundled.decoder(mode="direct", beam=1).search([line]).lines
    texts = [
        piece if isinstance(piece, str) else piece.part.source + written(piece.tags)
        for piece in found.layout.pieces
    ]
    texts = map(str, found.layout.skeleton.pieces("".join(texts)))
    assert sorted(kept("".join(texts))) == sorted(kept(clean(line)))


@given(st.lists(st.integers(1, 60)), st.integers(1, 200))
def test_batches_hold_each_sentence_once_and_keep_to_their_size(lengths, tokens):
    batches = list(by_length(lengths, tokens))
    assert sorted(i for batch in batches for i in batch) == list(range(len(lengths)))
    assert all(len(b) == 1 or len(b) * max(lengths[i] for i in b) <= tokens for b in batches)


def test_a_file_with_returns_alone_is_streamed(tmp_path):
    (path := tmp_path / "old").write_bytes(
        (b"abc def" * 100 + b"\r") * 20_000 + b"x" * 500_000 + b"\rend"
    )
    tracemalloc.start()
    counts = Counter(lines_or_none(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts == {"abc def" * 100: 20_000, None: 1, "end": 1}
    path.with_name("blank").write_bytes(b"a\r\r\r")
    assert list(lines_or_none(path.with_name("blank"))) == ["a", "", ""]
    assert peak < path.stat().st_size / 2
