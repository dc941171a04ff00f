import gzip
import json
import os
import threading

import pytest
from nltk import Tree

from zsp_jax.cli.main import main
from zsp_jax.errors import InputError, ZspWarning
from zsp_jax.treebanks.tagged import Layout, detect_format, read_for_task, read_tagged

EXPECTED = [(("Anna", "sleeps"), ("NP", r"S\NP")), (("#", "(", "#1"), ("N", "LRB", "N"))]


def conllu(words, tags):
    rows = (
        f"{n}\t{w}\t_\tX\t{t}\t_\t0\t_\t_\t_\n" for n, (w, t) in enumerate(zip(words, tags, strict=True), 1)
    )
    return "# text = …\n1-2\tboth\t_\t_\t_\t_\t_\t_\t_\t_\n" + "".join(rows) + "\n"


FILES = {
    "tabs": "# id = 1\nAnna\tx\tNP\nsleeps\tx\tS\\NP\n\n\n# id = 2\n#\tx\tN\n(\tx\tLRB\n#1\tx\tN",
    "headers": "# word\ttag\n# a\nAnna\tNP\nsleeps\tS\\NP\n\n# word\ttag\n# b\n#\tN\n(\tLRB\n#1\tN\n",
    "spaces": "-DOCSTART- -X- O\nAnna  x NP \nsleeps x S\\NP\n-DOCSTART- -X- O\n\n# x N\n( x LRB\n#1 x N\n",
    "conllu": "".join(conllu(*sentence) for sentence in EXPECTED),
    "auto": "ID=wsj_0001.1 PARSER=GOLD NUMPARSE=1\n"
    "(<T S 1 2> (<L NP NNP NNP Anna NP>) (<L S\\NP VBZ VBZ sleeps S\\NP_1>) ) \nID=wsj_0001.2\n"
    "(<T N 0 2> (<L N # # # N>) (<T N 1 2> (<L LRB ( ( ( LRB>) (<L N CD CD #1 N>) ) )\n",
    "jsonl": json.dumps({"words": EXPECTED[0][0], "tags": EXPECTED[0][1]})
    + "\n\n"
    + json.dumps({"id": "a.xml", "words": EXPECTED[1][0], "types": EXPECTED[1][1]}),
}
ENCODINGS = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode("utf-8-sig")),
}


def read(tmp_path, content, **layout):
    path = tmp_path / "sample"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [sentence[:2] for sentence in read_tagged(path, Layout(**layout))]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("name", FILES)
def test_every_format_is_detected_and_reads_the_same(name, encoding, tmp_path):
    assert read(tmp_path, ENCODINGS[encoding](FILES[name])) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        'Word\tPOS\n"\tQ\n2,5\tNUM\n\nYes\tUH\n',
        'My corpus\t\n\t\ntag\ttoken\nQ\t""""\nNUM\t"2,5"\n\t\nUH\tYes\n',
        '"word"\t"pos"\n""""\t"Q"\n"2,5"\t"NUM"\n\n"Yes"\t"UH"\n',
        'word,pos,notes\n"""",Q,x\n"2,5",NUM,x\n,,\nword,pos,notes\nYes,UH,x\n',
        'Sentence #;Word;POS\ns1;"""";Q\n;2,5;NUM\ns2;Yes;UH\n',
        '1\t"\tQ\n2\t2,5\tNUM\n\n1\tYes\tUH\n',
        '#\tsource\n1.0\t"\tQ\n\n2.0\t2,5\tNUM\n1.0\tYes\tUH\n',
        '# global.columns = ID UPOS FORM HEAD\n1\tQ\t"\t0\n2\tNUM\t2,5\t1\n\n1\tUH\tYes\t0\n',
        '[{"tokens": ["\\"", "2,5"], "pos_tags": ["Q", "NUM"], "ner_tags": ["O", "O"]},\n'
        '{"tokens": ["Yes"], "pos_tags": ["UH"], "ner_tags": ["O"]}]',
    ],
    ids=range(9),
)
def test_files_as_people_save_them(text, tmp_path):
    (tmp_path / "a").write_text(text)
    found = [sentence[:2] for sentence in read_for_task(tmp_path / "a", Layout(), "pos")]
    assert found == [(('"', "2,5"), ("Q", "NUM")), (("Yes",), ("UH",))]


def test_a_line_of_any_white_space_is_blank(tmp_path):
    assert read(tmp_path, "a\tX\n\xa0\nb\tY\n") == [(("a",), ("X",)), (("b",), ("Y",))]


def test_quoting_can_be_settled(tmp_path):
    text = '"a,b"\tX\n"c"\tX\nd\tX\n'
    assert read(tmp_path, text)[0][0] == ("a,b", '"c"', "d")
    assert read(tmp_path, text, quoting="none")[0][0] == ('"a,b"', '"c"', "d")
    assert read(tmp_path, text, quoting="spreadsheet")[0][0] == ("a,b", "c", "d")
    assert read(tmp_path, text + '"\tX\n')[0][0] == ('"a,b"', '"c"', "d", '"')


def test_nested_entities_are_not_taken_for_the_labels_but_chunks_are_passed_over(tmp_path):
    nested = "#\turl\tdate\n1\tFC\tB-ORG\tO\n2\tBasel\tI-ORG\tB-LOC\n3\tBern\tB-LOC\tO\n"
    assert read(tmp_path, nested) == [(("FC", "Basel", "Bern"), ("B-ORG", "I-ORG", "B-LOC"))]
    assert read(tmp_path, "1\tin\tB-PP\tO\n2\tBern\tB-NP\tB-LOC\n")[0][1] == ("O", "B-LOC")


def test_auto_words_lose_their_escapes_but_categories_do_not(tmp_path):
    text = r"(<T N 0 2> (<L -LRB- x x -LRB- x>) (<L S\/N x x 3\/4 x>) )"
    assert read(tmp_path, text) == [(("(", "3/4"), ("-LRB-", r"S\/N"))]


def test_a_pipe_is_read_whole(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(InputError, match="pipe"):
        detect_format(pipe)
    threading.Thread(target=pipe.write_text, args=("owls\tNOUN\nhoot\tVERB\n\n" * 3000,), daemon=True).start()
    assert len(read_for_task(pipe, Layout(), "pos")) == 3000


def test_missing_blank_lines_are_named(tmp_path):
    with pytest.warns(ZspWarning, match=":1: .*blank lines"):
        read(tmp_path, "Owls\tN\nhoot\tV\n.\tP\n" * 30)


@pytest.mark.parametrize(
    "header",
    [
        "Woord\tWoordsoort",
        "Gair\tRhan ymadrodd",
        "Uilen van 2019\nSõna\tSõnaliik",
        "語\t種別",
        "Titel\nword\tPOS",
    ],
)
def test_a_header_in_any_language_is_passed_over(header, tmp_path):
    rows = "Uilen\tN\nroepen\tWW\n.\tLET\n\n"
    again = header.split("\n")[-1]
    found = read(tmp_path, f"{header}\n{rows}{again}\n{rows}")
    assert found == [(("Uilen", "roepen", "."), ("N", "WW", "LET"))] * 2


def test_a_foreign_header_chooses_columns_and_may_stand_above_numbers_or_small_letters(tmp_path):
    assert read(tmp_path, "Nr\tWortart\tWort\tLemma\n1\tNN\tEulen\tEule\n") == [(("Eulen",), ("NN",))]
    numbered = "Rhif\tGair\tMath\n" + "1\tMae\tVERB\n2\thi\tPRON\n\n" * 10
    assert read(tmp_path, numbered) == [(("Mae", "hi"), ("VERB", "PRON"))] * 10
    assert (
        read(tmp_path, "Termo\tClasse\n" + "o\tart\nrio\tn\n\n" * 10) == [(("o", "rio"), ("art", "n"))] * 10
    )


@pytest.mark.parametrize("first", ["And\tconj", "Wort\tNN", "Go\tS[b]", "Kim\tPropn", "Oslo\tB-location"])
def test_an_odd_first_tag_is_no_header(first, tmp_path):
    assert read(tmp_path, f"{first}\nowls\tNP\nhoot\tS\n.\tO\n")[0][0][0] == first.split("\t")[0]


@pytest.mark.parametrize(
    "text",
    [
        """,tokens,tags\n0,"['Owls', ""don't"", ',']","['N', 'V', 'P']"\n1,['Hush'],['V']\n""",
        """tags\twords\n['N', 'V', 'P']\t['Owls', "don't", ',']\n\n['V']\t['Hush']\n""",
        """Owls;\ntokens;ner_tags\n"['Owls' ""don't""\n ',']";['N' 'V' 'P']\n['Hush'];['V']\n""",
    ],
    ids=["pandas", "tabs", "NumPy"],
)
def test_a_row_of_lists_is_a_sentence(text, tmp_path):
    assert read(tmp_path, text) == [(("Owls", "don't", ","), ("N", "V", "P")), (("Hush",), ("V",))]


def test_columns_can_be_chosen_and_may_hold_spaces(tmp_path):
    text = "1\tDen Haag\tmod NP NP\tx\n"
    assert read(tmp_path, text, word_column=2, tag_column=3) == [(("Den Haag",), ("mod NP NP",))]
    assert read(tmp_path, "12\xa0500 NUM\n") == [(("12\xa0500",), ("NUM",))]


@pytest.mark.parametrize(
    ("text", "layout", "message"),
    [
        ("a\tX\nb\n", {}, ":2: expected 2 columns separated by tabs, found 1"),
        ("a X\nDen Haag X\n", {}, ":2: expected 2 columns separated by spaces, found 3"),
        ("a\tX\n\tY\n", {}, ":2: the word column is empty"),
        ("O\tfly\nO\tto\nB-LOC\tOslo\n", {}, ":1: column 1 holds tags, not words"),
        ("doc7 0 a X\n" * 30, {}, ":1: column 1 is 'doc7' on every line"),
        ('{"tokens": ["a"], "ner_tags": [3]}', {}, "these are numbers"),
        ("tokens,tags\n['a'],[3]\n", {}, ":2: expected 'tags'.* these are numbers"),
        ("tokens,tags\n['a'],['X']\n['a' 'b'],['X']\n", {}, ":3: 2 words but 1 tags"),
        ("tokens,tags\n['a'],['X']\nb,X\n", {}, ":3: expected 'tokens'"),
        ("tokens,tags\nb,X\n['a'],['X']\n", {}, ":2: expected 'tokens'"),
        ("a,X\n", {}, ":1: column 1 would be both word and tag"),
        ("a\tX\n", {"tag_column": 5}, ":1: column 5 was asked for, but there are only 2"),
        ('{"words": ["a"], "tags": ["X", "Y"]}', {}, ":1: 1 words but 2 tags"),
        ('{"words": ["a"], "tags": ["X"]}\n{"words": ["a"], "ta', {}, ":2: expected one JSON object"),
        ('{"words": ["a"], "tags": [3]}', {}, ':1: expected "tags" or "types"'),
        ("ID=1\n(<T S 0 2> (<L NP N N a NP>) (<L S V V b S>)", {}, ":2: the derivation's brackets"),
        ("a\tX\n" * 20_001, {}, ":1: no blank line in 20,000 lines"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_names_its_line(text, layout, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, **layout)


@pytest.mark.parametrize(
    ("name", "column", "sentences", "words"),
    [
        ("dutch/aethel/dev.tsv.gz", None, 7123, None),
        ("ccg/nl/dev.conll", 5, 438, 2659),
        ("dutch/conll2002/dev.txt", None, 2895, 37_687),
    ],
)
def test_real_corpora_have_the_sizes_that_grep_counts(corpora, name, column, sentences, words):
    found = list(read_tagged(corpora / name, Layout(tag_column=column)))
    assert len(found) == sentences
    assert words in (None, sum(len(sentence.words) for sentence in found))


def test_the_synthetic_trees_and_columns_hold_the_same_sentences(tmp_path):
    assert main(["samples", "-o", str(tmp_path)]) == 0
    trees = [Tree.fromstring(line) for line in (tmp_path / "dev.trees").read_text().splitlines()]
    dev = list(read_tagged(tmp_path / "dev.tsv", Layout(tag_column=2)))
    assert [tree.pos() for tree in trees] == [list(zip(s.words, s.tags, strict=True)) for s in dev[:20]]
    assert not {s.words for s in dev} & {s.words for s in read_tagged(tmp_path / "train.tsv")}
