"""Tables, JSON, web pages, subtitles and CoNLL as input to parse and tag."""

import argparse
import datetime
import decimal
import io
import json
import os
import sys
import uuid

import pyarrow
import pyarrow.parquet
import pytest

from zsp_jax.cli.options.sentences import add_input_options, check_input, start_reading
from zsp_jax.errors import InputError, ZspError, ZspWarning
from zsp_jax.text.sentences import as_sentence, read_sentences

EXPECTED = [("k1", "Owls hoot , too ."), ("k1", "Bats do n't ."), ("k2", '" Hush , " I said .')]
ROWS = [{"id": "k1", "text": "Owls hoot, too.\nBats don't."}, {"id": "k2", "text": '"Hush," I said.'}]
CSV = 'id,year,text\nk1,1999,"Owls hoot, too.\nBats don\'t."\nk2,2001,"""Hush,"" I said."\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.CSV", "Night sounds,,\n,,\n" + CSV.replace("id,year,text", " ID,Year, Text ") + ",,\n\n"),
        ("a.csv", 'sep=;\ntext;id;\n"Owls hoot, too.\nBats don\'t.";k1;\n"""Hush,"" I said.";k2;\n'),
        ("a.tsv", 'id\ttext\nk1\tOwls hoot, too. Bats don\'t.\nk2\t"Hush," I said.\n'),
        ("a.json", json.dumps(ROWS)),
        ("a.jsonl", "\n".join(map(json.dumps, ROWS))),
        ("a.json", json.dumps(ROWS, indent=2)),
        ("a.json", "\n".join(map(json.dumps, ROWS))),
    ],
    ids=range(8),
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


def test_checking_the_input_before_a_run_does_not_repeat_that_warning(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "Hi"}\n{"text": ""}\n')
    parser = argparse.ArgumentParser()
    add_input_options(parser)
    args = parser.parse_args([str(tmp_path / "a.jsonl")])
    with pytest.warns(ZspWarning) as given:
        assert check_input(args) == len(list(start_reading(args))) == 1
    assert len(given) == 1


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


def test_a_name_that_is_not_utf8_is_spelt_out(tmp_path):
    for name in (b"a.txt", b"n\xe9.txt"):
        (tmp_path / os.fsdecode(name)).write_text("Hi")
    assert [os.path.basename(found.source) for found in read_sentences(tmp_path)] == ["a.txt", "n\\xe9.txt"]


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        *zip(STRUCTURED.values(), ["html", "subtitles", "subtitles", "conll"], strict=True),
        (CSV, "csv"),
        ("Night sounds\nid\ttext\n1\tHi\n", "tsv"),
        (json.dumps(ROWS, indent=1), "json"),
        ("\n".join(map(json.dumps, ROWS)), "jsonl"),
        ("(S (NP (N owls)) (V hoot))", "trees"),
        ("# one\n( (S\n  (NP (DT The) (NN owl))\n  (VP (VBZ hoots))))", "trees"),
        ("# text = Hi\n1\tHi\t_\tINTJ\t_\t_\t0\troot\t_\t_\n", "conllu"),
        ("Fine film.<br /><br />See it.", "markdown"),
    ],
    ids=range(12),
)
def test_a_file_or_pipe_whose_name_says_nothing_is_read_as_what_it_is(read, content, kind, monkeypatch):
    expected = read("a.dat", content, kind=kind)
    assert read("a.txt", content) == expected != read("a.txt", content, kind="text")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content.encode()))))
    assert [(found.id, " ".join(found.words)) for found in read_sentences("-")] == expected


@pytest.mark.parametrize(
    "prose",
    [
        "Owls hoot .\nBats fly .\nWe nap .\n",
        "Well, yes\nNo, never\n",
        "Words, words\nSo, it goes\n",
        "[1] (a) Hi",
        "(see (Okoye 2001) and others) It rained.",
        "Chapter I\nChapter II\nChapter III\nChapter IV\n",
        "STORM MOVES IN\nMAYOR GIVES IN\nPRICES CREEP UP\nTALKS GO ON\n",
        "1.\tWash the beans\n2.\tSoak them\n3.\tBoil them\n",
        "\tIt rained.\n\tWe left.\n",
        "We sold 1,000 eggs\nThey sold 2,000 more\n",
        "Use <b> for bold, and *stars* too.",
    ],
)
def test_prose_is_not_taken_for_anything_else(read, prose):
    assert read("a.txt", prose) == read("a.txt", prose, kind="text")


@pytest.mark.parametrize(
    "table", ["key,body\n1,Hi there\n2,Bye\n", "1\tIt rained.\n2\tWe left.\n", "1,Hello\n2,text\n3,Bye\n"]
)
def test_a_table_without_a_column_of_text_is_refused_under_any_name(read, table):
    with pytest.raises(InputError, match="no column or field is called"):
        read("a.dat", table)


def test_an_oddly_named_table_may_lie_beside_prose(read, tmp_path):
    (tmp_path / "notes.txt").write_text("It rained, and we left.")
    (tmp_path / "reviews.dat").write_text("key;body\nk1;Good soup.\n")
    assert read("", None, column="body") == [(1, "It rained , and we left ."), (1, "Good soup .")]
    with pytest.raises(InputError, match="would be read as prose"):
        read("notes.txt", None, column="body")


def test_a_record_stays_whole_only_if_asked(read):
    text = "It rained. We left."
    assert len(read("a.jsonl", json.dumps({"text": text}))) == 2
    assert len(read("a.jsonl", json.dumps({"text": text}), cells="sentence")) == 1
    assert len(read("a.jsonl", json.dumps({"text": text, "required_spans": [[0, 2]]}))) == 1
    assert len(read("a.jsonl", json.dumps({"text": text, "words": text.split()}))) == 1


def test_a_columns_name_wins_over_its_position(read):
    assert read("a.csv", "key,1998,1999\nx,Dry.,Wet.\n", column=1998) == [(1, "Dry .")]
    assert read("a.csv", ",0,1\n0,Dry.,Wet.\n", column="1") == [(1, "Wet .")]
    assert read("a.csv", "id,body\nk,Dry.\n", column="2") == [("k", "Dry .")]
    assert read("a.csv", "2,Dry.\n3,Wet.\n", column="2") == [(1, "Dry ."), (2, "Wet .")]


@pytest.mark.parametrize("cell", ['"[\'Owls\', ""can\'t""]"', '"[\'Owls\'\n ""can\'t""]"'])
def test_a_cell_may_hold_a_list_of_words(read, cell):
    assert read("a.csv", f"id,tokens\nk,{cell}\n") == [("k", "Owls can't")]


def test_parquet_is_read_as_datasets_are_written(tmp_path):
    ids = {"uuid": uuid.UUID(int=7), "day": datetime.date(2021, 3, 4), "price": decimal.Decimal("1.50")}
    columns = {name: [value] for name, value in ids.items()} | {"tokens": [[101, 7]], "text": ["Hi."]}
    table = pyarrow.table(columns | {"genre": ["chat log"]})
    pyarrow.parquet.write_to_dataset(table, tmp_path, partition_cols=["genre"])
    pyarrow.parquet.write_metadata(table.schema, tmp_path / "_common_metadata")
    for name, value in ids.items():
        (sentence,) = read_sentences(tmp_path, id_column=name, keep=["genre"])
        assert (sentence.id, sentence.words, sentence.fields) == (
            str(value),
            ("Hi", "."),
            {"genre": "chat log"},
        )


@pytest.mark.parametrize(
    ("name", "content", "documents"),
    [
        ("a.csv", "id,Genre,text\nx,news,One. Two.\ny,blog,Three.\n", ["x", "x", "y"]),
        (
            "a.jsonl",
            '{"document": "d", "genre": "news", "text": "One."}\n' * 2
            + '{"genre": "blog", "text": "Three."}',
            ["d", "d", 3],
        ),
        (
            "a.conllu",
            "# newdoc id = d\n# genre = news\n{0}\n{0}\n# newdoc id = e\n# genre = blog\n{0}".format(
                "1\tHi\t_\tX\t_\t_\t0\troot\t_\t_\n"
            ),
            ["d", "d", "e"],
        ),
        (
            "wiki_07",
            '<doc id="4" genre="news">\nA\nB\n</doc>\n<doc id="9" genre="blog">\nC\n</doc>',
            ["4", "4", "9"],
        ),
    ],
    ids=range(4),
)
def test_sentences_carry_their_document_and_the_kept_columns(tmp_path, name, content, documents):
    (tmp_path / name).write_text(content)
    sentences = list(read_sentences(tmp_path / name, keep=["genre"]))
    assert [sentence.document for sentence in sentences] == documents
    assert [sentence.fields["genre"] for sentence in sentences] == ["news", "news", "blog"]
    with pytest.raises(InputError, match="no column or field 'gnere' to keep"):
        list(read_sentences(tmp_path / name, keep=["gnere"]))


def test_a_dict_is_one_json_record():
    record = as_sentence({"id": "k", "text": "It rained. We left.", "required_spans": ((0, 2),)})
    assert (record.id, len(record.words), record.required_spans) == ("k", 6, ((0, 2),))
    assert as_sentence({"tokens": ("Den Haag", ".")}, 4).words == ("Den Haag", ".")


@pytest.mark.parametrize(
    "given", [None, float("nan"), b"Hi", "", [], ["a", 3], {"body": "Hi"}, {"text": None}]
)
def test_what_is_no_sentence_is_refused_with_its_number(given):
    with pytest.raises(ZspError, match="^sentence 7: "):
        as_sentence(given, 7)


@pytest.mark.parametrize("header", ["", "word\tpos\n", "Woord\tWoordsoort\n"])
def test_a_tsv_file_of_tagged_words_gives_its_sentences(header, tmp_path):
    (tmp_path / "gold.tsv").write_text(header + "Owls\tNOUN\nhoot\tVERB\n\nMice\tNOUN\nhide\tVERB\n")
    found = [sentence.words for sentence in read_sentences(tmp_path / "gold.tsv")]
    assert found == [("Owls", "hoot"), ("Mice", "hide")]
