"""`zsp parse` from end to end, on the text that people really have."""

import gzip
import io
import json
import subprocess
import sys
import unicodedata
from xml.etree import ElementTree

import nltk
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer
from tree_strategies import quick, words

from zsp_jax.parsing.formats import FORMATS
from zsp_jax.parsing.inputs import batch
from zsp_jax.parsing.inputs.sentences import MAX_WORDS

pytestmark = pytest.mark.filterwarnings("default::zsp_jax.errors.ZspWarning")

CLEAN = "The old ferry leaves before dawn .\nthe café sees the dog\n"


def jsonl(*sentences):
    return "".join(json.dumps({"words": sentence}) + "\n" for sentence in sentences)


def drawn_words(svg):
    return [element for element in ElementTree.fromstring(svg).iter() if element.get("class") == "word"]


@pytest.fixture
def model_input(monkeypatch, tiny_bert):
    """The subwords that the model is given for each sentence, with the index of the word of each."""
    seen, tokenizer = {}, Tokenizer.from_file(str(tiny_bert / "tokenizer.json"))

    def tokenize(splitter, sentences, special_tokens, original=batch.tokenize):
        tokenized = original(splitter, sentences, special_tokens)
        for number, sentence in enumerate(sentences):
            alone = tokenized.take(np.array([number]))
            tokens = map(tokenizer.id_to_token, alone.ids.tolist())
            seen[tuple(sentence)] = list(zip(tokens, alone.labels.tolist(), strict=True))[1:-1]
        return tokenized

    monkeypatch.setattr(batch, "tokenize", tokenize)
    return seen


def test_a_record_has_a_binary_tree_with_confidence(records):
    first, second = records("The old ferry leaves before dawn .\n\nthe dog sees\n")
    assert (first["id"], second["id"], first["status"]) == (1, 3, "ok")
    assert first["spans"][0] == [0, 7] and len(first["spans"]) == len(first["confidence"]) == 5
    assert all(0 <= value <= 1 for value in first["confidence"])
    assert nltk.Tree.fromstring(first["tree"]).leaves() == first["words"]


def test_min_confidence_flattens_only_doubtful_phrases(records):
    (full,), (flat,) = records(CLEAN[:34]), records(CLEAN[:34], "tokens", "--min-confidence", "0.99")
    sure = [span for span, value in zip(full["spans"], full["confidence"], strict=True) if value >= 0.99]
    assert flat["spans"] == sure != full["spans"]


def test_brackets_and_spaces_in_tokens(records, model_input):
    sentence = ["pen(s)", ":-)", "Den Haag", "12\xa0500", "a\\"]
    (record,) = records(jsonl(sentence), "jsonl", "--punctuation", "keep")
    assert record["words"] == sentence
    assert len(nltk.Tree.fromstring(record["tree"]).leaves()) == 5
    assert [token for token, word in model_input[tuple(sentence)] if word == 1] == [":", "-", ")"]
    assert records("12\xa0500 pen(s)")[0]["words"] == ["12\xa0500", "pen(s)"]


@pytest.mark.parametrize("odd", ["\u200b", "\xad", "\ufffd", "ꙮ", "😀"])
def test_a_word_without_subwords_stays_a_leaf(records, model_input, odd):
    (record,) = records(f"The {odd} ferry leaves")
    assert record["words"] == ["The", odd, "ferry", "leaves"] and len(record["spans"]) == 3
    assert model_input[tuple(record["words"])] == [("The", 0), ("[UNK]", 1), ("ferry", 2), ("leaves", 3)]
    assert records(f"The {odd} ferry leaves", "text")[0]["words"] == record["words"]


def test_special_tokens_are_plain_text(records, model_input):
    (record,) = records("[MASK] <s> [SEP]")
    tokens = [token for token, _ in model_input[tuple(record["words"])]]
    assert record["words"] == ["[MASK]", "<s>", "[SEP]"]
    assert tokens[:2] == ["[", "M"] and not {"[MASK]", "[SEP]"} & set(tokens)


@pytest.mark.parametrize("kind", ["tokens", "text"])
def test_composed_and_decomposed_accents_give_one_tree(records, kind):
    sentences = [unicodedata.normalize(form, "the café sees the café dog") for form in ("NFC", "NFD")]
    composed, decomposed = (records(sentence, kind)[0] for sentence in sentences)
    assert (composed["spans"], composed["confidence"]) == (decomposed["spans"], decomposed["confidence"])
    assert decomposed["words"] == sentences[1].split()


def test_raw_text_has_offsets_and_given_tokens_stay_whole(parse, records):
    text = "😀 It left.  The beekeeper's\nvan"
    second = json.loads(parse("--text", text, "--format", "jsonl").out.splitlines()[1])
    assert [text[start:end] for start, end in second["offsets"]] == second["words"]
    assert second["words"] == ["The", "beekeeper", "'s", "van"]
    assert records("The beekeeper's van.")[0]["words"] == ["The", "beekeeper's", "van."]


@pytest.mark.parametrize("text", ["私は東京の大学に行く。", "我们昨天在北京大学读书。", "ฉันกินข้าวที่บ้าน"])
def test_unspaced_scripts_are_segmented_or_warned_of(parse, records, text):
    (record,) = records(text, "lines")
    assert len(record["words"]) >= 5 and "".join(record["words"]) == text
    assert "without spaces" in parse("--text", text, "--input", "tokens").err


@pytest.mark.parametrize("mode", ["remove", "keep", "context"])
def test_one_word_and_punctuation_alone(records, mode):
    word, marks = records("ferry\n? ! ...\n", "tokens", "--punctuation", mode)
    assert word["tree"] == "(X (X ferry))"
    assert nltk.Tree.fromstring(marks["tree"]).leaves() == ["?", "!", "..."]


@pytest.mark.parametrize("format", FORMATS)
def test_an_empty_file_gives_no_output(parse, tmp_path, format):
    (tmp_path / "empty").touch()
    assert parse(tmp_path / "empty", "--format", format) == ("", "")


@pytest.mark.parametrize(("length", "status"), [(800, "pieces"), (MAX_WORDS + 1, "refused")])
def test_a_long_line_is_whole_and_marked(parse, length, status):
    text = f"the dog sees\n{'word ' * length}\nthe cat sees"
    out, err = parse("--text", text, "--input", "tokens", "--format", "jsonl")
    found = [(r["id"], len(r["words"]), r["status"]) for r in map(json.loads, out.splitlines())]
    assert found == [(1, 3, "ok"), (2, length, status), (3, 3, "ok")]
    assert parse("--text", text, "--input", "tokens").out.splitlines()[1].startswith(f"({status.upper()} (X ")
    assert f"sentence 2 ({length:,} words" in err and err.splitlines()[-1].startswith("3 sentences: 1 ")


@pytest.mark.parametrize("format", ["ascii", "svg", "html", "latex"])
def test_pictures_say_that_a_line_was_refused(parse, format):
    out = parse("--text", "word " * 6000, "--format", format).out
    assert "refused" in out and "6,000 words" in out and len(out) < 20_000


@pytest.mark.slow
@pytest.mark.parametrize(("unit", "kind"), [("ferry-boat", "lines"), ("ferryboat ", "text")])
def test_a_line_of_ten_megabytes_is_refused_and_the_run_goes_on(records, unit, kind):
    huge, short = records(f"{unit * 1_000_000}\n\nthe dog sees\n", kind)
    assert (huge["status"], short["status"]) == ("refused", "ok")
    assert huge["words"] == (unit * 1_000_000).split()


def test_a_line_joined_by_no_break_spaces_is_warned_of(parse):
    assert "no-break" in parse("--text", "the\xa0dog\xa0sees", "--input", "tokens").err


def test_neighbours_change_no_tree(records):
    vocabulary = ["the", "old", "ferry", "leaves", "before", "dawn", "cat", "dog", "sees"]
    short = [f"{vocabulary[n % 9]} {n} {vocabulary[n // 9]} The word" for n in range(63)]
    lines = [*short[:30], " ".join(vocabulary[n * n % 9] for n in range(300)), *short[30:]]
    together = [record["tree"] for record in records("\n".join(lines))]
    assert together == [records(line)[0]["tree"] for line in lines]


@pytest.mark.parametrize("kind", ["tokens", "lines"])
def test_ordinary_variants_parse_as_the_clean_file(records, kind):
    expected = [record["tree"] for record in records(CLEAN, kind)]
    for content in (
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN.encode()),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\n\n \n"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "  "),
    ):
        assert [record["tree"] for record in records(content, kind)] == expected
    assert [r["tree"] for r in records(CLEAN.encode("latin-1"), kind, "--encoding", "latin-1")] == expected


def test_another_encoding_is_an_error_that_spares_the_old_output(parse, tmp_path):
    (tmp_path / "in").write_bytes(CLEAN.encode("latin-1"))
    (tmp_path / "out").write_text("good")
    err = parse(tmp_path / "in", "-o", tmp_path / "out", status=1).err
    assert "in:2: " in err and "--encoding" in err
    assert (tmp_path / "out").read_text() == "good" and len(list(tmp_path.iterdir())) == 2


def test_standard_input(parse, monkeypatch):
    piped = io.BufferedReader(io.BytesIO(gzip.compress(CLEAN.encode())))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    assert parse("--input", "lines").out == parse("--text", CLEAN, "--input", "lines").out != ""


def test_markup_in_words_stays_text(parse):
    sentence = ["<script>", "a&b", "5%", "a_b", "a\\b"]
    svg, html, latex = (
        parse("--text", " ".join(sentence), "--input", "tokens", "--format", format).out
        for format in ("svg", "html", "latex")
    )
    assert [word.text for word in drawn_words(svg)] == sentence
    assert html.count("<script>") == 1 and ">&lt;script&gt;</text>" in html
    for escaped in (r"\textless{}script\textgreater{}", r"a\&b", r"5\%", r"a\_b", r"a\textbackslash{}b"):
        assert f"[{{{escaped}}}]" in latex


def test_hebrew_is_drawn_from_right_to_left(parse):
    sentence = ["המעבורת", "של", "Acme", "יצאה"]
    last_line = parse("--text", " ".join(sentence), "--format", "ascii").out.strip().splitlines()[-1]
    assert last_line.replace("\u200e", "").split() == sentence[::-1]
    svg = parse("--text", " ".join(sentence), "--format", "svg").out
    assert [word.text for word in sorted(drawn_words(svg), key=lambda w: -int(w.get("x")))] == sentence


def test_japanese_takes_two_columns_a_character(parse):
    out = parse("--text", "フェリー 出発", "--input", "tokens", "--format", "ascii").out
    assert out == "# 1\n   ┌───────┐\nフェリー  出発\n\n"


def test_the_report_explains_on_request(parse):
    assert "<table>" not in parse("--text", "The old ferry.", "--format", "html").out
    out = parse("--text", "The old ferry. Go!", "--format", "html", "--explain").out
    assert out.count('<td style="--v') == 3 * 3 + 3 and "No attention is shown" in out


def test_mistakes_get_one_message(parse, tmp_path):
    (tmp_path / "in").write_text(CLEAN)
    for arguments, message in (
        ([tmp_path / "absent"], "no such file"),
        ([tmp_path / "in", "--text", "a"], "not both"),
        ([tmp_path / "in", "-o", tmp_path / "in"], "also an input"),
        ([tmp_path / "in", "-o", tmp_path], "is a folder"),
        ([tmp_path / "in", "--explain"], "--format html"),
        ([tmp_path / "in", "--encoding", "klingon"], "unknown encoding"),
    ):
        out, err = parse(*arguments, status=1)
        assert out == "" and message in err and err.count("\n") == 1


@settings(quick, max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.lists(words, min_size=1, max_size=7), min_size=1, max_size=8),
    st.sampled_from(["remove", "keep", "context"]),
)
def test_the_leaves_are_always_the_words(records, sentences, mode):
    found = records(jsonl(*sentences), "jsonl", "--punctuation", mode)
    assert [record["words"] for record in found] == sentences
    assert [len(nltk.Tree.fromstring(r["tree"]).leaves()) for r in found] == list(map(len, sentences))


def test_options_are_read_without_importing_jax():
    check = "import sys, zsp_jax.cli.parse; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
