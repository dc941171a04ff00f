"""`zsp train` on the synthetic grammar, over a tiny random encoder."""

import json
import re
import shutil
from collections import Counter
from dataclasses import replace

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from parsing_samples import make_preset
from tiny_models import write_tiny_bert

from zsp_jax import Parser, Preset, TrainConfig, ZspError, evaluate, load_model, read_trees, train_parser
from zsp_jax.cli.main import main
from zsp_jax.parsing.span_parser.storing import apply_changes
from zsp_jax.trees.tree import Tree
from zsp_jax.tuning.spans.encoders import combined
from zsp_jax.tuning.spans.examples import Example
from zsp_jax.tuning.spans.teaching import Teachers
from zsp_jax.tuning.spans.variation import varied

pytestmark = pytest.mark.slow
SMALL = {
    "layers": 1,
    "rank": 4,
    "steps": 60,
    "width": 48,
    "span_width": 32,
    "batch_tokens": 192,
    "row_tokens": 24,
    "learning_rate": 1e-2,
    "encoder_rate": 1e-2,
    "variation": 0.0,
    "log_every": 10,
    "evaluate_every": 30,
    "checkpoint_every": 30,
}


@pytest.fixture(scope="module")
def model(synthetic_trees, tmp_path_factory):
    """Every word is one token, so that rows are short and little has to be learnt."""
    words = {
        word for path in synthetic_trees.glob("*.trees") for tree in read_trees(path) for word in tree.words
    }
    return write_tiny_bert(tmp_path_factory.mktemp("model"), words=sorted(words))


@pytest.fixture(scope="module")
def trees(synthetic_trees, tmp_path_factory):
    """With subjects marked, and with a dev and a test sentence among the training trees."""
    folder = tmp_path_factory.mktemp("trees")
    lines = {}
    for split in ("test", "dev", "train"):
        lines[split] = (
            (synthetic_trees / f"{split}.trees").read_text().replace("(S (NP ", "(S (NP-SBJ ").splitlines()
        )
        leaked = [lines["test"][0], lines["dev"][0]] if split == "train" else []
        (folder / f"{split}.trees").write_text("\n".join(lines[split] + leaked) + "\n")
    return folder


@pytest.fixture(scope="module")
def config(model):
    return TrainConfig(model=str(model), **SMALL)


@pytest.fixture(scope="module")
def run(trees, model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("train") / "run"
    settings = [f"--set={name}={value}" for name, value in SMALL.items()]
    assert main(["train", str(trees), "--model", str(model), *settings, "-o", str(folder)]) == 0
    return folder


@pytest.fixture(scope="module")
def parser(run):
    return Parser.load(run / "preset.json")


def test_it_learns_labels_tags_and_function_tags(parser, trees):
    report = evaluate(trees / "test.trees", parser=parser, protocol="evalb").to_dict()
    assert report["labelled_f1"] > 60 and report["tag_accuracy"] > 60
    gold = list(read_trees(trees / "test.trees"))
    with_functions = list(Parser.load(parser.preset, function_tags=True).parse_all(gold))
    assert sum("NP-SBJ" in tree.labels for tree in with_functions) > len(gold) / 2
    assert not any("NP-SBJ" in tree.labels for tree in parser.parse_all(gold))


def test_a_runs_folder_in_place_of_its_preset_names_the_preset(run):
    with pytest.raises(ZspError, match=r"its parser is .*preset\.json"):
        Parser.load(run)


def test_a_folders_dev_and_test_sentences_are_not_trained_on(parser, trees):
    assert parser.preset.gold_trees == 150 and parser.preset.supervision == "supervised"
    assert not any(parser.preset.has_seen(tree.words for tree in read_trees(trees / "test.trees")))


def test_adapters_are_merged_into_the_encoder(parser, model):
    path, tensors = "block_0/attention/query/kernel", parser.preset.tensors
    base, tuned = (
        flatten_dict(params, sep="/") for params in (load_model(model, 1).params, parser.params["encoder"])
    )
    down, up = (tensors[f"encoder/{path}/{factor}"].astype(np.float32) for factor in ("down", "up"))
    assert base.keys() == tuned.keys() and np.abs(up).max() > 0.01
    np.testing.assert_allclose(tuned[path], base[path] + down @ up, atol=1e-6)


def test_a_stopped_run_resumes_to_the_same_weights(parser, trees, config, tmp_path):
    def stop(record):
        if record["step"] == 40:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_parser(trees, config, tmp_path, on_record=stop)
    assert not (tmp_path / "preset.json").exists()
    assert main(["train", str(trees), "-o", str(tmp_path), "--rank", "8"]) == 1
    assert main(["train", str(trees), "-o", str(tmp_path)]) == 0
    assert Preset.load(tmp_path / "preset.json").sha256 == parser.preset.sha256


def test_a_run_knows_its_weights_licences_and_tags(trees, config, tmp_path):
    train = shutil.copy(trees / "dev.trees", tmp_path / "train.trees")
    brief, run = replace(config, steps=1, rank=0), tmp_path / "run"
    first = train_parser(train, brief, run, weights=[2], licences=["CC0"])
    assert train_parser(train, brief, run) == first and first.tuned_on[0].licence == "CC0"
    with pytest.raises(ZspError, match=r"weights was \[2\] and is now \[3\]"):
        train_parser(train, brief, run, weights=[3])
    train.write_text(re.sub(r"\(\w+ (\w+\))", r"(OTHER \1", train.read_text(), count=1))
    with pytest.raises(ZspError, match="cannot resume, because data changed;"):
        train_parser(train, brief, run)


def test_a_finished_run_can_be_made_longer_but_not_shorter(run, trees, monkeypatch, capsys):
    lengths = []

    def note(task, schedule, *_, **__):
        lengths.append(schedule.steps)
        raise KeyboardInterrupt

    monkeypatch.setattr("zsp_jax.tuning.spans.run.train", note)
    assert main(["train", str(trees), "-o", str(run), "--steps", "30"]) == 1
    assert "taken 60 steps, more than 30" in capsys.readouterr().err
    main(["train", str(trees), "-o", str(run), "--epochs", "40"])
    assert len(lengths) == 1 and lengths[0] > 100


def test_shared_files_hold_no_absolute_path(run, model):
    assert not any(f'"{model}' in path.read_text() for path in run.glob("*.json"))
    assert json.loads((run / "preset.json").read_text())["models"][0].startswith("./")


def test_a_changed_model_is_noticed_unless_it_is_given_on_purpose(parser, tmp_path):
    other = str(write_tiny_bert(tmp_path, seed=1))
    (fingerprint,) = parser.preset.fingerprints.values()
    moved = replace(parser.preset, models=(other,), fingerprints={other: fingerprint})
    with pytest.raises(ZspError, match="have changed"):
        Parser.load(moved)
    assert Parser.load(moved, models={other: other}).parse("Anna sees Ben.").labels


def refuse_to_load(*_):
    pytest.fail("the teacher was loaded again")


def test_a_student_learns_from_raw_text_and_keeps_its_teachers_trees(
    parser, trees, config, tmp_path, monkeypatch
):
    text = tmp_path / "text.txt"
    text.write_text("".join(f"{' '.join(tree.words)}\n" for tree in read_trees(trees / "train.trees")))
    whole = replace(config, full=True, layers=2, frozen_layers=1, loss="spans", encoder_rate=1e-3)
    arguments = {"teachers": [parser.preset], "text": text, "dev": trees / "dev.trees"}
    student = train_parser([], whole, tmp_path / "run", **arguments)
    assert (student.gold_trees, student.supervision) == (0, "supervised")
    assert "151 trees model-labelled" in student.describe_trees() and student.card["dev_f1"] > 40
    in_8_bits = [name for name, tensor in student.tensors.items() if tensor.dtype == np.int8]
    assert {name.split("/")[1] for name in in_8_bits} == {"block_1"}

    monkeypatch.setattr(Teachers, "_load", refuse_to_load)
    assert train_parser([], whole, tmp_path / "run", **arguments) == student


def test_unlabelled_teachers_make_an_unlabelled_student(model, trees, config, tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("".join(f"{' '.join(tree.words)}\n" for tree in read_trees(trees / "dev.trees")))
    teacher = make_preset(model, "vote")
    frozen = replace(config, rank=0, dropout=0.0)
    student = Parser.load(train_parser([], frozen, tmp_path / "run", teachers=[teacher], text=text))
    assert student.preset.supervision == "trained without trees" and not student.labels
    sentences = [tree.words for tree in read_trees(trees / "dev.trees")]
    shared = [
        len(set(ours.spans) & set(theirs.spans)) / len(theirs.spans)
        for ours, theirs in zip(
            student.parse_all(sentences), Parser.load(teacher).parse_all(sentences), strict=True
        )
    ]
    assert np.mean(shared) > 0.5


def test_a_vote_teaches_its_marginals_and_several_teachers_are_averaged(model, trees, config, tmp_path):
    sentences = [tree.words[:5] for tree in read_trees(trees / "dev.trees") if len(tree.words) > 5][:3]
    examples = [Example.of(Tree(words, ())) for words in sentences]
    teachers = [make_preset(model, "vote"), make_preset(model, "fit", weights=(1.0,) * 5, bias=0.5)]

    def lessons(presets):
        taught = Teachers(presets, config).label(examples, tmp_path, may_write=True)
        return [{(start, end): p for start, end, p in example.probabilities.tolist()} for example in taught]

    vote, fit, both = lessons(teachers[:1]), lessons(teachers[1:]), lessons(teachers)
    parser = Parser.load(teachers[0], punctuation="context", n_best=14)  # all the trees of five words
    for words, from_vote, from_fit, mean in zip(sentences, vote, fit, both, strict=True):
        enumerated = Counter()
        likeliest = parser.parse(words)
        for tree in (likeliest, *likeliest.alternatives):
            enumerated.update(dict.fromkeys(tree.spans, tree.probability))
        for span, probability in enumerated.items():
            assert from_vote.get(span, 0) == pytest.approx(probability, abs=0.011)
            assert mean.get(span, 0) == pytest.approx((from_vote.get(span, 0) + from_fit.get(span, 0)) / 2)


def test_students_share_their_teachers_trees_through_a_cache(model, trees, config, tmp_path, monkeypatch):
    text = tmp_path / "text.txt"
    text.write_text("".join(f"{' '.join(tree.words)}\n" for tree in read_trees(trees / "dev.trees")))
    brief = replace(config, rank=0, steps=1)
    arguments = {"teachers": [make_preset(model, "vote")], "text": text, "cache": tmp_path / "shared"}
    first = train_parser([], brief, tmp_path / "first", **arguments)

    monkeypatch.setattr(Teachers, "_load", refuse_to_load)
    assert train_parser([], brief, tmp_path / "second", **arguments) == first


def test_a_parser_is_trained_further_on_silver_trees(parser, run, trees, config, tmp_path):
    further = replace(config, model="", start_from=str(run / "preset.json"), layers=0, steps=2)
    gentle = replace(further, learning_rate=1e-5, encoder_rate=1e-5)
    preset = train_parser([], gentle, tmp_path, silver=trees / "train.trees", dev=trees / "dev.trees")
    assert preset.describe_trees() == "150 gold trees and 151 trees model-labelled by another parser"
    assert preset.card["dev_f1"] == pytest.approx(parser.preset.card["dev_f1"], abs=3)


def test_changes_made_in_turn_add_up():
    rng = np.random.default_rng(0)
    shapes = {"a/kernel/down": (3, 2), "a/kernel/up": (2, 3), "a/bias/difference": (3,)}
    first, second = ({name: rng.normal(size=shape) for name, shape in shapes.items()} for _ in range(2))
    params = {"a": {"kernel": np.zeros((3, 3), np.float32), "bias": np.zeros(3, np.float32)}}
    in_turn = apply_changes(apply_changes(params, first), second)
    at_once = apply_changes(params, combined(first, second))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-3), in_turn, at_once)


def test_a_varied_sentence_keeps_its_tree(trees):
    rng, changed = np.random.default_rng(0), 0
    for tree in read_trees(trees / "train.trees"):
        example = varied(Example.of(tree), rng, strength=3)
        kept = [word for word in tree.words if word.lower() in map(str.lower, example.words)]
        assert example.tree.words == tuple(kept) and len(example.words) == len(kept)
        changed += example.words != tree.words
    assert 20 < changed < 100


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("TREES", "name either"),
        ("--model MODEL", "nothing to train on"),
        ("TREES --model MODEL --teacher multi-vote", "go together"),
        ("TREES --model MODEL --weights 1 2", "one entry for each treebank and text: 1, not 2"),
        ("TREES --model MODEL --layers 20", "--layers is 20, but"),
        ("TREES --start-from en-parser-fast --layers 2", "leave --layers out"),
        ("TREES --start-from multi-vote", "needs a labelled span parser"),
        ("TREES --model MODEL --set ranks=3", "ranks"),
    ],
)
def test_what_cannot_work_is_refused_and_leaves_nothing(trees, model, tmp_path, capsys, flags, message):
    arguments = flags.replace("TREES", str(trees)).replace("MODEL", str(model)).split()
    assert main(["train", *arguments, "-o", str(tmp_path / "run")]) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()
