import io
import json
import sys
from collections import Counter

import pytest

from zsp_jax import read_supertags, read_trees
from zsp_jax.cli.main import main
from zsp_jax.treebanks.tagged import read_tagged

ROWS = [
    ("Sie", "PRON", 2, "nsubj"),
    ("sagt", "VERB", 0, "root"),
    (",", "PUNCT", 5, "punct"),
    ("er", "PRON", 5, "nsubj:pass"),
    ("werde", "VERB", 2, "ccomp"),
    ("oft", "ADV", 5, "advmod"),
]
CONLLU = "".join(
    f"{n}\t{w}\t_\t{pos}\t_\t_\t{h}\t{rel}\t_\t_\n" for n, (w, pos, h, rel) in enumerate(ROWS, 1)
)
BRACKETS = (
    "( (S (NP-SBJ (DT The) (NN night) (NN ferry)) "
    "(VP (VBZ leaves) (NP (-NONE- *)) (PP (IN before) (NP (NN dawn)))) (. .)))\n"
)
SPINES = ("DT/NP/R", "NN/NP/R", "NN+NP/S/R", "VBZ+VP+S", "IN+PP/VP/L", "NN+NP/PP/L", "./S/L")


def extracted(tmp_path, content, *options, output="out.tsv"):
    (tmp_path / "input").write_text(content)
    assert main(["extract", str(tmp_path / "input"), *options, "-o", str(tmp_path / output)]) == 0
    return [sentence[:2] for sentence in read_tagged(tmp_path / output)]


def test_dependency_supertags(tmp_path):
    tags = ["nsubj/R", "root+nsubj/L+ccomp/R", "punct/R", "nsubj:pass/R", "ccomp/L+nsubj:pass/L", "advmod/L"]
    assert extracted(tmp_path, CONLLU, "--punctuation")[0][1] == tuple(tags)
    ((words, without_marks),) = extracted(tmp_path, CONLLU, output="out.jsonl")
    assert "," not in words and without_marks == (*tags[:2], *tags[3:])


def test_spines_from_brackets_and_from_the_parsers_records(tmp_path):
    assert extracted(tmp_path, BRACKETS)[0][1] == SPINES[:-1]
    (tree,) = read_trees(tmp_path / "input")
    record = {"words": tree.words, "spans": tree.spans, "labels": tree.labels, "tags": tree.tags}
    refused = {"words": ["far", "too", "long"], "spans": [[0, 3]], "status": "refused"}
    lines = f"{json.dumps(record)}\n{json.dumps(refused)}\n"
    assert [tags for _, tags in extracted(tmp_path, lines, "--punctuation")] == [SPINES, ("[UNK]",) * 3]


def test_every_phrase_is_on_exactly_one_spine(synthetic_trees):
    path = synthetic_trees / "train.trees"
    for tree, sentence in zip(read_trees(path), read_supertags(path, punctuation=True), strict=True):
        on_spines = Counter()
        for tag in sentence.tags:
            on_spines.update(tag.partition("/")[0].split("+")[1:])
        assert on_spines == Counter(label for label in tree.labels if label != "ROOT")
        assert sum("/" not in tag for tag in sentence.tags) == 1


def test_the_scheme_is_chosen_for_a_folder_and_for_standard_input(tmp_path, monkeypatch, capsys):
    (tmp_path / "de.conllu").write_text(CONLLU)
    (tmp_path / "README.md").write_text("A treebank")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(BRACKETS.encode()))))
    assert main(["extract", str(tmp_path)]) == main(["extract", "-"]) == 0
    printed = capsys.readouterr().out
    assert "oft\tadvmod/L" in printed and "The\tDT/NP/R" in printed


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (BRACKETS + "(X (X a) (X b))", [], "input:2: this tree has no labels"),
        (BRACKETS, ["--scheme", "dependency"], "needs CoNLL-U"),
        (CONLLU, ["--scheme", "spine"], "needs constituency trees"),
        (CONLLU.replace("0\troot", "5\troot"), [], "input:1: the heads of this sentence form a cycle"),
        (CONLLU.replace("advmod", "_"), [], "word 6 ('oft') has no relation"),
        ("", [], "holds no trees"),
        (CONLLU.replace("\t", "  "), [], "input:1: the columns of CoNLL-U must be separated by tabs"),
        ("Plain prose.", [], "input:1: this is not a treebank"),
        ("(NP (NN café))", ["--encoding", "ascii"], "input:1: this is not ascii text"),
    ],
)
def test_bad_trees_get_one_line_and_no_output(content, options, message, tmp_path, capsys):
    (tmp_path / "input").write_text(content)
    assert main(["extract", str(tmp_path / "input"), *options, "-o", str(tmp_path / "out")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "out").exists()


def test_a_folder_of_universal_dependencies_is_read_without_its_statistics(tmp_path, capsys):
    (tmp_path / "de_own-ud-train.conllu").write_text(CONLLU)
    (tmp_path / "stats.xml").write_text('<?xml version="1.0"?>\n<treebank><size/></treebank>')
    assert main(["extract", str(tmp_path)]) == 0
    assert "oft\tadvmod/L" in capsys.readouterr().out
    assert len(list(read_trees(tmp_path))) == 1
