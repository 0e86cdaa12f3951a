import pytest
import toy

import nc
from nc.evaluation.metrics import Metric
from nc.protection.spelling import Spelling
from nc.system.config import SystemConfig
from nc.text.languages import Language, code_for, language_of_file
from nc.text.vocabulary import Vocabulary


@pytest.mark.parametrize("name", ["deu", "DE", "de-DE", "deu_Latn"])
def test_any_spelling_of_a_language_has_its_rules(bundled, name):
    line = "Er kam am 3. Mai bzw. Anfang Juni. Das kostet 1.250,75 Euro."
    system = nc.System(bundled.config.model_copy(update={"source_language": name}), bundled.models)
    assert system.translate([line]) == bundled.translate([line])


def test_a_model_fits_a_system_that_spells_its_language_otherwise(copied):
    text = (copied / "system.toml").read_text()
    (copied / "system.toml").write_text(
        text.replace('"de"', '"deu_Latn"').replace('"en"', '"en-GB"')
    )
    assert nc.System.load(copied).translate(["eins zwei"])[0].text == "one two"
    (copied / "system.toml").write_text(text.replace('"de"', '"fra"'))
    with pytest.raises(nc.Error, match="reads de, but"):
        nc.System.load(copied)


@pytest.mark.parametrize(
    ("names", "reference", "output"),
    [
        (
            ["ja", "jpn", "jpn_Jpan"],
            "私は昨日駅で友達に会いました。",
            "私は昨日駅で先生に会いました。",
        ),
        (["zh", "cmn", "zh_CN", "yue"], "我昨天在车站见到了朋友。", "我昨天在车站见到了老师。"),
        (["th", "tha"], "เมื่อวานฉันพบเพื่อนที่สถานี", "เมื่อวานฉันพบครูที่สถานี"),
        (["ko", "kor"], "나는 어제 역에서 친구를 만났다.", "나는 어제 역에서 친구와 만났다."),
    ],
)
def test_bleu_works_on_scripts_without_spaces(names, reference, output):
    [score] = {Metric("bleu", [[reference]], name).of_texts([output]) for name in names}
    assert 50 < score < 100


@pytest.mark.parametrize(("name", "space"), [("jav", " "), ("jam", " "), ("jpn", ""), ("cmn", "")])
def test_sentences_are_joined_as_the_target_does(toy_system, name, space):
    system = nc.System(SystemConfig(source_language="de", target_language=name), toy_system.models)
    first, second, both = system.translate(["eins zwei!", "drei vier", "eins zwei! drei vier"])
    assert both.text == first.text + space + second.text


@pytest.mark.parametrize(
    ("file", "language"),
    [
        *(
            ("a.deu", "deu"),
            ("a.hsb.gz", "hsb"),
            ("a.de-en.zh_CN.txt", "zh_CN"),
            ("a.en.tok", "en"),
        ),
        *(("a.src", None), ("a.txt", None), ("a.de-en", None), ("de", None), ("a.v2", None)),
    ],
)
def test_a_files_ending_names_its_language(file, language):
    assert language_of_file(file) == language


def test_a_data_folder_may_spell_its_endings_otherwise(cli, tmp_path):
    data = toy.write_corpus(tmp_path, 50)
    languages = ["--source-language", "deu", "--target-language", "eng_Latn"]
    assert "mono: kept" in cli("prepare", "--data", data, *languages, "--out", tmp_path / "c").out


@pytest.mark.parametrize(
    ("language", "code"),
    [
        *(("tw", "twi_Latn"), ("ak", "aka_Latn"), ("prs", "prs_Arab"), ("fa", "pes_Arab")),
        *(("no", "nob_Latn"), ("ps", "pbt_Arab"), ("qu", "quy_Latn"), ("ff", "fuv_Latn")),
        *(("zh-TW", "zho_Hant"), ("nso", "ns")),
    ],
)
def test_a_multilingual_model_gets_that_very_language(language, code):
    codes = "aka_Latn twi_Latn pes_Arab prs_Arab nno_Latn nob_Latn pbt_Arab quy_Latn fuv_Latn"
    assert code_for(language, f"{codes} zho_Hans zho_Hant ns".split(), "model") == code


def test_the_sources_own_script_is_read_however_rare_it_is_in_the_vocabulary():
    vocabulary = toy.letters([*(f"word{number}" for number in range(500)), "カ"])
    runs = (Spelling(vocabulary, Language.named(name)).unknown_runs("カ") for name in ("ja", "de"))
    assert list(map(list, runs)) == [[], [(0, 1)]]


def test_a_multilingual_vocabulary_reads_curly_quotes_as_plain_ones():
    vocabulary = Vocabulary(toy.Letters(), ["</s>", "<unk>", "deu_Latn", "a", '"'], "deu_Latn")
    assert vocabulary.encode(["„a“"]) == vocabulary.encode(['"a"'])
