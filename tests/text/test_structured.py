"""Tables, JSON, web pages, subtitles and CoNLL as input to parse and tag."""

import json
import os
import warnings

import pyarrow
import pyarrow.parquet
import pytest

from zsp_jax.errors import InputError, ZspWarning
from zsp_jax.text.sentences import read_sentences

EXPECTED = [("k1", "Owls hoot , too ."), ("k1", "Bats do n't ."), ("k2", '" Hush , " I said .')]
ROWS = [{"id": "k1", "text": "Owls hoot, too.\nBats don't."}, {"id": "k2", "text": '"Hush," I said.'}]
CSV = 'id,year,text\nk1,1999,"Owls hoot, too.\nBats don\'t."\nk2,2001,"""Hush,"" I said."\n'


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        if content is not None:
            (tmp_path / name).write_text(content, encoding="utf-8")
        return [(found.id, " ".join(found.words)) for found in read_sentences(tmp_path / name, **options)]

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.CSV", "Night sounds,,\n,,\n" + CSV.replace("id,year,text", " ID,Year, Text ") + ",,\n\n"),
        ("a.csv", 'sep=;\ntext;id;\n"Owls hoot, too.\nBats don\'t.";k1;\n"""Hush,"" I said.";k2;\n'),
        ("a.tsv", 'id\ttext\nk1\tOwls hoot, too. Bats don\'t.\nk2\t"Hush," I said.\n'),
        ("a.json", json.dumps(ROWS)),
        ("a.json", json.dumps(ROWS, indent=2)),
        ("a.json", "\n".join(map(json.dumps, ROWS))),
    ],
    ids=range(7),
)
def test_every_sentence_of_a_row_has_its_id(read, name, content):
    assert read(name, content) == EXPECTED


def test_parquet(read, tmp_path):
    table = pyarrow.Table.from_pylist(ROWS).rename_columns(["key", "body"])
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    assert read("a.parquet", None, column="body", id_column="key") == EXPECTED
    pyarrow.parquet.write_table(pyarrow.table({"tokens": [["New York", "."]]}), tmp_path / "a.parquet")
    assert [(s.id, s.words) for s in read_sentences(tmp_path / "a.parquet")] == [(1, ("New York", "."))]
    with pytest.raises(InputError, match="not Parquet"):
        read("a.parquet", CSV)


def test_a_list_of_sentences_is_not_taken_for_words(read):
    with pytest.raises(InputError, match="a.jsonl:1: 'text' is a list .* --cells tokens"):
        read("a.jsonl", '{"text": ["It rained.", "We stayed in."]}')
    assert read("a.jsonl", '{"text": ["Hà Nội", "mưa"]}', cells="tokens") == [(1, "Hà Nội mưa")]
    assert read("a.jsonl", '{"text": ["It", "rained"]}') == [(1, "It rained")]


def test_a_column_of_token_ids_is_named(read, tmp_path):
    pyarrow.parquet.write_table(pyarrow.table({"tokens": [[101, 7]]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="'tokens' is neither"):
        read("a.parquet", None)


def test_columns_are_named_or_numbered_and_cells_need_not_be_split(read):
    assert read("a.txt", CSV.replace("text", "note"), column="Note", id_column="year")[0][0] == "1999"
    assert read("a.tsv", "7\tOne, two.\n8\tThree.\n", column="2") == [(1, "One , two ."), (2, "Three .")]
    assert read("a.csv", "text\nIt's on. Go.\n", cells="sentence") == [(1, "It 's on . Go .")]
    assert read("a.csv", "text\nIt's on, go.\n", cells="tokens") == [(1, "It's on, go.")]


def test_a_row_above_what_looks_like_a_header_is_named(read):
    with pytest.warns(ZspWarning, match="'1,Hello' stands above the header"):
        read("a.csv", "1,Hello\n2,text\n3,Bye\n")


def test_offsets_are_within_the_cell(tmp_path):
    (tmp_path / "a.csv").write_text(CSV)
    second = list(read_sentences(tmp_path / "a.csv"))[1]
    assert tuple(ROWS[0]["text"][start:end] for start, end in second.offsets) == second.words


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "key,body\n1,Hi\n", ":1: no column .* 'key', 'body'; .*--column"),
        ("a.csv", "id,text\n1,Hi\n2,Well, no\n", ":3: this row has 3 cells"),
        ("a.csv", 'id,text\n1,"Hi\n2,No\n', ":2: a quotation mark in this row is not closed"),
        ("a.tsv", 'id\ttext\n1\t"Hi\n2\tNo"\n', ":2: a quotation mark in this row is not closed"),
        ("a.csv", "text,text\na,b\n", ":1: two columns are called 'text'"),
        ("a.json", '[\n{"text": "a"},\n{"text": "b"}', ":3: the JSON array is cut short"),
        ("a.json", '[\n{"text": "a"},\n{"txt": "b"}]', ":3: no column or field"),
        ("a.jsonl", '{"text": "a b", "required_spans": [[0, 3]]}', ':1: expected "required_spans"'),
        ("a.jsonl", '{"text": "a b c", "required_spans": [[0, 2], [1, 3]]}', ":1: the span .* crosses"),
        ("a.srt", "Just prose.\n", ":1: expected a cue"),
        ("a.xlsx", "PK", "save this one as plain text or CSV"),
        ("a.txt.bz2", "BZh", "unpack this one"),
    ],
    ids=range(12),
)
def test_a_bad_file_names_its_line_and_cause(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content)


def test_required_spans_are_carried(tmp_path):
    (tmp_path / "a.jsonl").write_text(
        '{"text": "An owl hoots.", "required_spans": [[0, 2]]}\n{"text": "So."}'
    )
    assert [s.required_spans for s in read_sentences(tmp_path / "a.jsonl")] == [((0, 2),), ()]


def test_records_without_text_are_counted_and_the_rest_read(read):
    with pytest.warns(ZspWarning, match="a.jsonl:2, 3: 2 of 4 records have no text"):
        found = read("a.jsonl", '{"text": "Hi"}\n{"text": " "}\n{"text": null}\n{"text": "Bye"}\n')
    assert found == [(1, "Hi"), (4, "Bye")]


STRUCTURED = {
    "a.html": "<html><title>No</title><script>a < b</script><h1>Owls &amp; bats</h1>They <i>fl</i>y<br>far.",
    "a.srt": "1\n00:00:01,000 --> 00:00:02,000\n{\\an8}Owls & bats\n\n2\n00:00:03,000 --> 00:00:04,000\n"
    "<i>They fly</i>\n3\n00:00:05,000 --> 00:00:06,000\nfar.\n",
    "a.vtt": "WEBVTT\n\nNOTE no\n\n00:01.000 --> 00:02.000\n<v Al>Owls &amp; bats\n\n"
    "00:03.000 --> 00:04.000 line:0\nThey fly\nfar.\n",
    "a.conll": "Owls NNS O\n& CC O\nbats NNS O\n\nThey PRP O\nfly VBP O\nfar RB O\n. . O\n",
}


@pytest.mark.parametrize("name", STRUCTURED)
def test_only_the_text_of_markup_is_read(read, name):
    assert read(name, STRUCTURED[name]) == [(1, "Owls & bats"), (2, "They fly far .")]


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        *zip(STRUCTURED.values(), ["html", "subtitles", "subtitles", "conll"], strict=True),
        (CSV, "csv"),
        ("id\ttext\n1\tHi\n", "tsv"),
        (json.dumps(ROWS, indent=1), "jsonl"),
        ("(S (NP (N owls)) (V hoot))", "trees"),
    ],
    ids=range(8),
)
def test_structure_under_another_name_is_pointed_out_unless_prose_was_asked_for(read, content, kind):
    with pytest.warns(ZspWarning, match=f"looks like .* --input {kind}"):
        unasked = read("a.txt", content)
    with warnings.catch_warnings(action="error"):
        assert read("a.csv", content, kind="text") == unasked


@pytest.mark.parametrize(
    "prose", ["Owls hoot .\nBats fly .\nWe nap .\n", "Well, yes\nNo, never\n", "[1] (a) Hi"]
)
def test_prose_gives_no_warning(read, prose):
    with warnings.catch_warnings(action="error"):
        assert read("a.txt", prose)


def test_a_name_that_is_not_utf8_is_spelt_out(tmp_path):
    for name in (b"a.txt", b"n\xe9.txt"):
        (tmp_path / os.fsdecode(name)).write_text("Hi")
    assert [os.path.basename(found.source) for found in read_sentences(tmp_path)] == ["a.txt", "n\\xe9.txt"]
