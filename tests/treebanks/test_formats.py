"""TIGER-XML, CoNLL-U, folder layouts, punctuation, and damaged files of every format."""

import random

import pytest

from zsp_jax.errors import InputError, ZspError
from zsp_jax.treebanks.conllu import read_conllu
from zsp_jax.treebanks.gold import read_gold
from zsp_jax.treebanks.layouts import folder_splits
from zsp_jax.treebanks.predictions import read_predictions
from zsp_jax.treebanks.reading import read_trees
from zsp_jax.trees.scoring import scored_spans

# "Darüber ... nachgedacht" is a VP with a gap. The comma hangs from no node.
TIGER = """<?xml version="1.0" encoding="ISO-8859-1"?>
<corpus><head><annotation><edgelabel/></annotation></head><body>
<s id="s1"><graph root="s"><terminals>
<t id="1" word="Darüber" pos="PROAV"/><t id="2" word="wird" pos="VAFIN"/><t id="3" word="lange" pos="ADJD"/>
<t id="4" word="," pos="$,"/><t id="5" word="gründlich" pos="ADJD"/><t id="6" word="nachgedacht" pos="VVPP"/>
<t id="7" word="." pos="$."><secedge idref="s"/></t></terminals><nonterminals>
<nt id="a" cat="CAP"><edge idref="3"/><edge idref="5"/></nt>
<nt id="v" cat="VP"><edge idref="1"/><edge idref="a"/><edge idref="6"/></nt>
<nt id="s" cat="S"><edge idref="v"/><edge idref="2"/></nt>
</nonterminals></graph></s>
</body></corpus>
"""


def conllu(*rows):
    lines = ("\t".join([id_, form, "_", tag, "_", "_", head, "_", "_", "_"]) for id_, form, tag, head in rows)
    return "# sent_id = a-1\n" + "\n".join(lines) + "\n\n"


# "A hearing ... on it" has a gap that stays; "old , dull" one that punctuation alone makes.
CONLLU = conllu(
    ("1", "A", "DET", "2"),
    ("2", "hearing", "NOUN", "3"),
    ("3", "is", "VERB", "0"),
    ("3.1", "elided", "VERB", "_"),
    ("4-5", "onit", "_", "_"),
    ("4", "on", "ADP", "5"),
    ("5", "it all", "PRON", "2"),
    ("6", "old", "ADJ", "3"),
    ("7", ",", "PUNCT", "3"),
    ("8", "dull", "ADJ", "6"),
)
PENN = (
    "( (S (NP ($ $) (CD 5) (-NONE- *U*)) (VP (VBZ buys) (NP (JJ well) (HYPH -) (NN tea) (SYM ?))) (. .)) )\n"
)


@pytest.fixture
def write(tmp_path):
    def write(text, name="gold", encoding="utf-8"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding=encoding)
        return tmp_path / name

    return write


@pytest.mark.parametrize(("mode", "spans"), [("remove", {(2, 4)}), ("keep", {(0, 6), (2, 5)})])
@pytest.mark.parametrize("virtual_root", [False, True])
def test_tiger_phrases(write, mode, spans, virtual_root):
    root = '<nt id="r" cat="VROOT"><edge idref="s"/><edge idref="4"/><edge idref="7"/></nt>' * virtual_root
    gold = read_gold(
        write(TIGER.replace("</nonterminals>", f"{root}</nonterminals>"), encoding="latin-1"), mode
    )
    assert gold.sentences[0].words[0] == "Darüber"
    assert scored_spans(gold.sentences[0].tree) == spans
    assert gold.left_out["discontinuous phrases"] == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('<edge idref="3"/>', '<edge idref="9"/>', ":3: node '9' is not in this sentence"),
        ('<edge idref="3"/>', '<edge idref="s"/>', ":3: the edges of this sentence form a cycle"),
        ('word="wird" ', "", ":3: .* without a word"),
        ("</body></corpus>", "", "broken XML"),
        ("<corpus>", '<!DOCTYPE corpus [<!ENTITY a "b">]><corpus>', ":2: XML entity"),
    ],
)
def test_broken_tiger(write, old, new, message):
    with pytest.raises(InputError, match=message):
        read_gold(write(TIGER.replace(old, new), encoding="latin-1"))


@pytest.mark.parametrize(
    ("mode", "spans", "gapped"), [("remove", {(3, 5), (5, 7)}, 1), ("keep", {(3, 5)}, 2)]
)
def test_conllu_phrases_are_continuous_yields(write, mode, spans, gapped):
    gold = read_gold(write(CONLLU), mode)
    assert gold.sentences[0].words[:5] == ("A", "hearing", "is", "on", "it all")
    assert scored_spans(gold.sentences[0].tree) == spans
    assert gold.left_out["discontinuous phrases"] == gapped


def test_conllu_sentences_have_ids_and_lines(write):
    sentences = read_conllu(write(CONLLU + CONLLU.partition("\n")[2]))
    assert [(found.id, found.line, len(found.rows)) for found in sentences] == [("a-1", 2, 8), ("2", 13, 8)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (conllu(("1", "a", "X", "2"), ("2", "b", "X", "1")), "cycle"),
        (conllu(("1", "a", "X", "0"), ("2", "b", "X", "_")), "head of word 2"),
        (CONLLU.rstrip() + "\n" + CONLLU, ":13: expected word 9.*blank line"),
        (CONLLU.replace("\tVERB", " VERB"), ":4: CoNLL-U has 10"),
    ],
)
def test_broken_conllu(write, text, message):
    with pytest.raises(InputError, match=message):
        read_gold(write(text))


@pytest.mark.parametrize(
    "text",
    [
        "# global.columns = ID FORM HEAD UPOS\n1\tOld\t2\tADJ\n2\tdogs\t3\tNOUN\n3\tnap\t0\tVERB\n",
        "# global.columns = FORM UPOS HEAD MY:OWN\nOld\tADJ\t2\t*\ndogs\tNOUN\t3\t*\nnap\tVERB\t0\t*\n",
        "1\tOld\t_\tADJ\t_\t_\t2\tx\n2\tdogs\t_\tNOUN\t_\t_\t3\tx\n3\tnap\t_\tVERB\t_\t_\t0\tx\n",
        "#BOS 1\nOld ADJ -- NK 500\ndogs NOUN -- NK 500\nnap VERB -- HD 501 %% note\n"
        "#500 NOUN -- SB 501\n#501 VERB -- -- 0\n#EOS 1\n",
        "%% v4\n#FORMAT 4\n#BOS 1\nOld\told\tADJ\t--\tNK\t500\ndogs\tdog\tNOUN\t--\tNK\t500\tSB\t501\n"
        "nap\tnap\tVERB\t--\tHD\t501\n#500\t--\tNOUN\t--\tSB\t501\n#501\t--\tVERB\t--\t--\t0\n#EOS 1\n",
        '{"words": ["Old", "dogs", "nap"], "spans": [[0, 2], [0, 3]], "labels": ["NOUN", "VERB"], '
        '"tags": ["ADJ", "NOUN", "VERB"]}',
    ],
    ids=["plus", "plus without ids", "conll-x", "export 3", "export 4", "json lines"],
)
def test_other_formats_give_the_same_tree(write, text):
    (sentence,) = read_gold(write(text)).sentences
    assert str(sentence.tree) == "(VERB (NOUN (ADJ Old) (NOUN dogs)) (VERB nap))"


def test_json_lines_may_have_unary_chains_or_no_labels(write):
    chain = '{"words": ["a", "b", "."], "spans": [[0, 3], [0, 2], [0, 2]], "labels": ["S", "SBAR", "NP"]}'
    first, second = read_trees(write(chain + '\n{"words": ["c", "d"], "spans": []}'))
    assert str(first) == "(S (SBAR (NP (X a) (X b))) (X .))" and str(second) == "(X (X c) (X d))"
    with pytest.raises(InputError, match=':1: "labels" must have a string for each of the 3 spans'):
        read_gold(write(chain.replace('"S", ', "")))


def test_a_long_sentence_with_a_gap_in_every_phrase_is_refused(write):
    rows = [(str(n), "w", "X", str(max(n - 2, 0))) for n in range(1, 4001)]
    with pytest.raises(InputError, match="discontinuous phrases of this tree hold over"):
        read_gold(write(conllu(*rows)))


GOLD = "(S (NP (DT a) (NN cat)) (`` ``) (VB naps))\n(S (UH Oh) (. !))\n(S (NP (DT a) (NN dog)) (VB barks))\n"


@pytest.mark.parametrize("failure", ["(())", "()", "(ROOT ())", "(TOP)", "null"])
@pytest.mark.parametrize("unscored", ["", "(S (UH Oh) (. !))\n", "(())\n"])
def test_a_failed_parse_has_no_phrases_and_a_mark_may_be_spelt_otherwise(write, failure, unscored):
    predicted = write(f'(S (NP (DT a) (NN cat)) (Q ") (VB naps))\n{unscored}{failure}\n', "predicted")
    first, second = read_predictions(predicted, read_gold(write(GOLD)))
    assert (first.labels, first.tags, first.status) == (("S", "NP"), ("DT", "NN", "VB"), "ok")
    assert (second.words, scored_spans(second), second.status) == (("a", "dog", "barks"), set(), "failed")


def test_a_word_in_place_of_a_mark_still_stops_scoring(write):
    with pytest.raises(InputError, match="at word 3"):
        read_predictions(write(GOLD.replace("``)", "so)"), "predicted"), read_gold(write(GOLD)))


def test_a_dependency_chain_1500_deep(write):
    (tree,) = read_trees(write(conllu(*((str(n + 1), "w", "X", str(n)) for n in range(1500)))))
    assert scored_spans(tree) == {(start, 1500) for start in range(1, 1499)}


def test_penn_punctuation_goes_by_tags_in_each_mode(write):
    removed, kept, context = (
        read_gold(write(PENN), mode).sentences[0] for mode in ("remove", "keep", "context")
    )
    assert removed.words == removed.tree.words == ("5", "buys", "well", "tea", "?")
    assert kept.words == kept.tree.words == context.words == ("$", "5", "buys", "well", "-", "tea", "?", ".")
    assert context.in_chart == (False, True, True, True, False, True, True, False)
    assert context.tree == removed.tree


@pytest.mark.parametrize("tag", ["AFX", "ADD", "XX", "GW", "AUX", "AUXG", "BES"])
def test_a_word_stays_under_a_tag_that_penn_lacks(write, tag):
    gold = read_gold(write(PENN * 5 + f"(S (NN tea) ({tag} pre) ({tag} /) (NN time))"))
    assert gold.punctuation_rules == ["Penn's punctuation tags"]
    assert gold.sentences[-1].words == ("tea", "pre", "time")


@pytest.mark.parametrize("mode", ["remove", "keep", "context"])
def test_white_space_is_no_chart_word(write, mode):
    rows = [("1", "Old", "ADJ", "3"), ("2", " ", "SPACE", "1"), ("3", "dogs", "NOUN", "4")]
    gold = read_gold(write(conllu(*rows, ("4", "nap", "VERB", "0"))), mode)
    assert gold.sentences[0].tree.words == ("Old", "dogs", "nap")
    assert scored_spans(gold.sentences[0].tree) == {(0, 2)}
    assert gold.left_out["white space tokens"] == 1


def test_an_unknown_tag_set_goes_by_characters_and_says_so(write):
    gold = read_gold(
        write("(zdanie (subst Kot) (interp ,) (fin śpi) (brev %) (interp …))\n(w (subst Tak) (interp !))")
    )
    assert [sentence.words for sentence in gold.sentences] == [("Kot", "śpi", "%")]
    assert "3 tokens removed, going by characters (interp x3)" in gold.describe()
    assert "1 sentences under two words" in gold.describe()


def test_the_hash_follows_content_not_layout(write):
    first = read_gold(write(PENN)).sha256
    assert read_gold(write(PENN.replace(" (VP", "\n  (VP"), "other", "utf-16")).sha256 == first
    assert read_gold(write(PENN.replace("tea", "ale"))).sha256 != first


@pytest.mark.parametrize("text", ["", "(NP (NN one))"])
def test_nothing_to_score_is_an_error(write, text):
    with pytest.raises(InputError, match="found no"):
        read_gold(write(text))


def named(word):
    return f"( (S (NN {word}) (VBZ is)) )\n"


def first_words(folder, split):
    return [sentence.words[0] for sentence in read_gold(folder, split=split).sentences]


def test_ptb_folder_has_the_standard_split(write, tmp_path):
    for number in ("0001", "0200", "2199", "2200", "2300", "2301", "2400"):
        write(named(number), f"treebank_3/parsed/mrg/wsj/{number[:2]}/wsj_{number}.mrg")
    write(named("brown"), "treebank_3/parsed/mrg/brown/cf/cf01.mrg")
    write("( (S no tags) )", "treebank_3/parsed/prd/wsj/23/wsj_2300.prd")
    write("notes", "treebank_3/parsed/mrg/wsj/MERGE.LOG")
    assert first_words(tmp_path, "train") == ["0200", "2199"]
    assert first_words(tmp_path, "dev") == ["2200"]
    assert first_words(tmp_path, "test") == ["2300", "2301"]
    assert first_words(tmp_path / "treebank_3/parsed/mrg/wsj/24", "test") == ["2400"]


def test_a_ptb_sample_without_the_split_says_so(write, tmp_path):
    write(named("a"), "WSJ_0001.MRG")
    with pytest.raises(InputError, match="no files for the split test.*--split"):
        read_gold(tmp_path, split="test")
    assert first_words(tmp_path, "all") == ["a"]


def test_spmrl_folder(write, tmp_path):
    for language, parts in (
        ("German", ["train", "train5k", "dev", "test"]),
        ("Swedish", ["train5k", "test"]),
    ):
        for part in parts:
            for source in ("gold", "pred"):
                path = f"{language.upper()}_SPMRL/{source}/ptb/{part}/{part}.{language}.{source}.ptb"
                write(f"(TOP (S (NN##lem=x|case=nom## {source}-{part}) (VVFIN##_## ist)) ($.##_## .))", path)
    assert first_words(tmp_path / "GERMAN_SPMRL", "dev") == ["gold-dev"]
    assert first_words(tmp_path / "GERMAN_SPMRL", "train") == ["gold-train"]
    assert first_words(tmp_path / "SWEDISH_SPMRL", "train") == ["gold-train5k"]
    with pytest.raises(InputError, match="German, Swedish; name the folder of one"):
        read_gold(tmp_path, split="test")


def test_other_folders_go_by_file_names(write, tmp_path):
    for name in (
        "split/xx-dev.trees",
        "split/xx-test.trees",
        "flat/b-test.psd",
        "flat/a.psd",
        "flat/._a.psd",
    ):
        write(named(name), name)
    write("Read me", "flat/README.md")
    assert first_words(tmp_path / "split", "test") == ["split/xx-test.trees"]
    assert first_words(tmp_path / "flat", "test") == ["flat/a.psd", "flat/b-test.psd"]


@pytest.mark.filterwarnings("ignore::zsp_jax.errors.ZspWarning")
@pytest.mark.parametrize("text", [PENN * 2, TIGER, CONLLU], ids=["brackets", "tiger", "conllu"])
def test_damaged_files_give_a_sound_tree_or_one_of_our_errors(tmp_path, text):
    draw = random.Random(0)
    outcomes = set()
    for _ in range(400):
        data = bytearray(text.encode("latin-1"))
        for _ in range(draw.randint(1, 3)):
            at = draw.randrange(len(data))
            data[at : at + draw.choice([0, 1, 1, 8, 60])] = draw.choices(
                b'()\t\n <>"#*-0129s\xff', k=draw.randint(0, 2)
            )
        (tmp_path / "gold").write_bytes(data)
        options = {
            "leaves": draw.choice([None, "join", "words", "unlabelled"]),
            "skip_malformed": draw.random() < 0.3,
        }
        try:
            gold = read_gold(tmp_path / "gold", draw.choice(["remove", "keep", "context"]), **options)
        except ZspError:
            outcomes.add("refused")
            continue
        outcomes.add("read")
        for tree in (sentence.tree for sentence in gold.sentences):
            assert tree.spans[0] == (0, len(tree.words)) and len(tree.labels) == len(tree.spans)
            assert not any(a < c < b < d for a, b in tree.spans for c, d in tree.spans)
    assert outcomes == {"refused", "read"}


def test_in_negra_a_word_may_look_like_a_phrases_number(tmp_path):
    rows = [
        "#100 CARD -- NK 500",
        "#750 CARD -- NK 500",
        "und KON -- CD 0",
        "#2024 CARD -- -- 0",
        "#500 NP -- -- 0",
    ]
    (tmp_path / "a.export").write_text("#BOS 1\n" + "\n".join(rows) + "\n#EOS 1\n")
    (tree,) = read_trees(tmp_path / "a.export")
    assert tree.words == ("#100", "#750", "und", "#2024")
    assert ((0, 2), "NP") in zip(tree.spans, tree.labels, strict=True)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("training.mrg validation.mrg", {"train": ["training.mrg"], "dev": ["validation.mrg"]}),
        (
            "TrainSet.mrg val2.mrg x_testing.mrg",
            {"train": ["TrainSet.mrg"], "dev": ["val2.mrg"], "test": ["x_testing.mrg"]},
        ),
        ("train/blood-test.mrg devel/a.mrg", {"train": ["blood-test.mrg"], "dev": ["a.mrg"]}),
        ("train.mrg rest.mrg", {"train": ["train.mrg"]}),
        ("night-train.mrg contest.mrg", {}),
    ],
)
def test_splits_are_known_by_their_usual_names(tmp_path, names, expected):
    for name in names.split():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("(S (NN a) (NN b))")
    assert {
        split: [file.name for file in files] for split, files in folder_splits(tmp_path).items()
    } == expected
    if "train" in expected and "test" not in expected:
        with pytest.raises(InputError, match="no files for the split test; choose train"):
            read_gold(tmp_path, split="test")
