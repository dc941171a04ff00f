"""From a table of essays to measures by genre, a concordance, a page, and a pattern's accuracy."""

import csv
import json
from dataclasses import replace
from types import SimpleNamespace

import nltk
import pytest
from browser import needs_browser, read_page

from zsp_jax import Parser, Tree, count_matches, measure_trees, read_trees
from zsp_jax.cli.main import main

BRACKETS = [
    "(S (NP (DT The) (NNS oars)) (VP (VBD were) (VP (VBN sold))) (. .))",
    "(S (NP (NP (NNS Boats)) (SBAR (WHNP (WDT that)) (S (VP (VBP leak))))) (VP (VBP sink)) (. .))",
    "(S (S (NP (PRP We)) (VP (VBD rowed))) (CC and) (S (NP (PRP it)) (VP (VBD was) (VP (VBN seen)))) (. .))",
    "(S (NP (PRP I)) (VP (VBP like) (NP (NNS cats) (CC and) (NNS dogs))) (. .))",
]
ESSAYS = """id,genre,author,text
a,report,Chloé,The oars were sold. Boats that leak sink.
b,report,=1+1,The oars were sold.
c,story,<script>window.hacked=1</script>,We rowed and it was seen. I like cats and dogs.
"""


@pytest.fixture(scope="module")
def essays(tmp_path_factory):
    """What `zsp parse --keep` writes, with a parser that looks its trees up."""
    folder = tmp_path_factory.mktemp("essays")
    (folder / "essays.csv").write_text(ESSAYS, "utf-8")
    trees = [Tree.from_nltk(nltk.Tree.fromstring(text)) for text in BRACKETS]
    known = {tree.words: replace(tree, confidence=(1.0,) * len(tree.spans)) for tree in trees}

    class LookUp(SimpleNamespace):
        def parse_all(self, sentences):
            return (known[tuple(words)] for words in sentences)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        patch.setattr(Parser, "load", lambda preset, **_: LookUp(preset=preset))
        arguments = ["--preset", "en-probe", "--keep", "genre,author", "-o", str(folder / "essays.jsonl")]
        assert main(["parse", str(folder / "essays.csv"), *arguments]) == 0
    return folder / "essays.jsonl"


@pytest.fixture
def zsp(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder, and return what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capsys.readouterr()
        assert main(list(map(str, arguments))) == status
        return capsys.readouterr()

    return run


def rows(path):
    with open(path, encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def test_ids_offsets_and_kept_columns_come_back(essays):
    tree = list(read_trees(essays))[1]
    assert (tree.document, tree.fields["author"], tree.fields["preset"]) == ("a", "Chloé", "en-probe")
    start, end = tree.phrases("SBAR")[0].offsets
    assert "The oars were sold. Boats that leak sink."[start:end] == "that leak"


def test_measures_of_documents_equal_counts_made_by_the_rules(essays, zsp):
    zsp("stats", essays, "-o", "documents.csv")
    first, _, last = rows("documents.csv")
    names = ["W", "S", "VP", "C", "T", "DC", "CT", "CP", "CN", "passive", "relative-clause", "object"]
    assert [int(first[name]) for name in names] == [8, 2, 3, 3, 2, 1, 1, 0, 1, 1, 1, 0]
    assert [int(last[name]) for name in names] == [11, 2, 3, 3, 3, 0, 0, 1, 0, 1, 0, 1]
    ratios = {"MLS": 4, "MLC": 8 / 3, "C/T": 1.5, "DC/C": 1 / 3, "passive/1000W": 125, "depth": 4}
    assert {name: float(first[name]) for name in ratios} == pytest.approx(ratios, abs=1e-4)
    assert (first["document"], first["genre"]) == ("a", "report")


def test_groups_have_means_and_intervals_over_documents(essays, zsp):
    report, story = json.loads(zsp("stats", essays, "--by", "Genre", "--json").out)["groups"]
    # Each of the two documents is drawn twice in a quarter of the resamples, so they are the interval's ends.
    assert (report["documents"], report["C/T"]) == (2, {"mean": 1.25, "low": 1.0, "high": 1.5})
    assert story["MLS"] == {"mean": 5.5, "low": None, "high": None}
    assert "1.25 [1.00, 1.50]" in zsp("stats", essays, "--by", "genre").out
    zsp("stats", essays, "--by", "genre", "-o", "groups.csv", "--per-document", "documents.tsv")
    assert [(row["genre"], row["W"], row["W_low"]) for row in rows("groups.csv")] == [
        ("report", "6.0", "4.0"),
        ("story", "11.0", ""),
    ]


def test_an_interval_is_as_wide_as_the_standard_error_says():
    short, long = (Tree.from_nltk(nltk.Tree.fromstring(BRACKETS[index])) for index in (0, 2))
    trees = [replace(tree, document=number) for number, tree in enumerate([short, long] * 200)]
    error = 1 / 400**0.5  # the documents have 4 or 6 words
    expected = (5, 5 - 1.96 * error, 5 + 1.96 * error)
    assert measure_trees(trees).groups[0].measures["W"] == pytest.approx(expected, abs=0.01)


def test_counts(essays, zsp):
    assert zsp("search", "S << NNS", essays, "--count").out == "4\n"
    table = [line.split() for line in zsp("search", "passive", essays, "--by", "genre").out.splitlines()]
    assert table[1:] == [
        ["report", "3", "12", "166.67", "2"],
        ["story", "2", "11", "90.91", "1"],
        ["total", "5", "23", "130.43", "3"],
    ]
    assert count_matches("VBN < __=verb", essays, by="verb").groups == {("sold",): 2, ("seen",): 1}


def test_a_documents_columns_are_true_of_all_its_sentences():
    tree = Tree.from_nltk(nltk.Tree.fromstring(BRACKETS[0]))
    rows = [(1, 1, "grade 10"), (1, 1, "grade 2"), (1, 1, "grade 2"), (1, "talk", "a"), (2, "talk", "b")]
    trees = [replace(tree, id=id, document=document, fields={"set": value}) for id, document, value in rows]
    found = [(one.fields["set"], one.measures["S"]) for one in measure_trees(trees).documents]
    assert found == [("grade 10", 1), ("grade 2", 2), (None, 2)]
    assert [group.values["set"] for group in measure_trees(trees[:3], "set").groups] == [
        "grade 2",
        "grade 10",
    ]


def test_files_go_by_relative_names_and_their_folders_make_groups(zsp, tmp_path):
    for genre in ("report", "story"):
        (tmp_path / genre).mkdir()
        (tmp_path / genre / "a.mrg").write_text(BRACKETS[0])
    for command in (
        ["stats", "--json"],
        ["search", "NP", "--format", "csv"],
        ["search", "NP", "--by", "file"],
    ):
        printed = zsp(*command, tmp_path).out
        assert "story/a.mrg" in printed and str(tmp_path) not in printed
    assert count_matches("NP", tmp_path, by="folder").groups == {("report",): 1, ("story",): 1}


def test_concordances(essays, zsp):
    pattern = "VBN >> (S < NP=subject)"
    lines = zsp("search", pattern, essays, "--context", "2").out.splitlines()
    assert lines[2].split() == ["c", "it", "was", "[seen]", ".", "subject=it"]
    zsp("search", pattern, essays, "-o", "found.csv")
    table = [[row[name] for name in ("author", "left", "match", "subject")] for row in rows("found.csv")]
    assert table[:2] == [["Chloé", "The oars were", "sold", "The oars"], ["'=1+1", *table[0][1:]]]
    record = json.loads(zsp("search", pattern, essays, "--format", "jsonl", "--limit", "1").out)
    assert (record["offsets"], record["named"]["subject"]["tree"]) == ([14, 18], "(NP (DT The) (NNS oars))")


@pytest.mark.parametrize(
    ("tree", "command", "message"),
    [
        ("(X (X It) (X sank))", ["stats"], "these have no labels. Parse the text with the preset en-parser"),
        ("(S (NP (PRON It)) (VERB sank))", ["stats"], "these have the tags PRON, VERB"),
        ("(X (X It) (X sank))", ["search", "NP"], "NP cannot be found"),
        (BRACKETS[0], ["search", "NP", "--by", "genre"], "--keep genre"),
        ("", ["search", "NP"], "found no trees"),
    ],
)
def test_a_question_that_the_trees_cannot_answer_is_refused(zsp, tmp_path, tree, command, message):
    (tmp_path / "in.trees").write_text(tree)
    assert message in zsp(*command[:2], "in.trees", *command[2:], "-o", "out.csv", status=1).err
    assert not (tmp_path / "out.csv").exists()


def test_a_pattern_that_will_miss_what_it_means_gets_a_warning(zsp, tmp_path):
    (tmp_path / "in.trees").write_text(BRACKETS[0].replace("NP", "NP-SBJ"))
    assert "@NP matches them all" in zsp("search", "NP", "in.trees").err
    assert "did you mean the named pattern passive?" in zsp("search", "pasive", "in.trees").err


def test_evaluate_scores_patterns(zsp, tmp_path):
    (tmp_path / "gold.trees").write_text("\n".join(BRACKETS))
    (tmp_path / "guess.trees").write_text("\n".join(BRACKETS).replace("(VP (VBN seen))", "(ADJP (JJ seen))"))
    command = ["evaluate", "gold.trees", "--predicted", "guess.trees", "--pattern", "named"]
    scores = json.loads(zsp(*command, "--pattern", "ADJP", "--json").out)["patterns"]
    assert [scores["passive"][name] for name in ("gold", "predicted", "precision", "recall")] == [
        2,
        1,
        100,
        50,
    ]
    assert (scores["subject"]["f1"], scores["ADJP"]["precision"], scores["ADJP"]["recall"]) == (100, 0, None)
    assert "2 1 100.0 50.0 66.7 66.7 passive" in " ".join(zsp(*command).out.split())
    assert "must be evalb" in zsp(*command, "--protocol", "standard", status=1).err
    assert "labelled" in zsp("evaluate", "gold.trees", "--baseline", "right", "--pattern", "NP", status=1).err


READER = """
const texts = selector => all(selector, main).map(element => element.textContent);
for (const section of sections) section.style.contentVisibility = "visible";
seen.marked = texts("mark");
seen.inTree = all(".word.within", main).map(word => word.textContent);
seen.named = texts(".named > text:not(.confidence)");
seen.colours = [".word.within", ".word:not(.within)"]
  .map(kind => getComputedStyle(main.querySelector(kind)).fill);
$("search").value = "story";
$("search").dispatchEvent(new Event("input"));
seen.count = $("count").value;
seen.hacked = Boolean(window.hacked);
seen.fetched = performance.getEntriesByType("resource").length;
"""


@pytest.mark.slow
@needs_browser
def test_the_page_marks_each_match_in_a_browser(essays, zsp, tmp_path):
    zsp("search", "VP < (VP < VBN) $- NP=subject", essays, "-o", "found.html")
    seen = read_page(tmp_path / "found.html", READER)
    assert seen["marked"] == ["were sold", "were sold", "was seen"]
    assert seen["inTree"] == " ".join(seen["marked"]).split()
    assert seen["named"] == ["NP=subject"] * 3
    assert seen["colours"][0] != seen["colours"][1]
    assert (seen["count"], seen["hacked"], seen["fetched"]) == ("1 of 3 matches", False, 0)
