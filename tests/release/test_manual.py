"""A program that follows the released manual keeps working.

These are the calls and commands that the manual of ba5feb3 shows, on that release's tiny models.
They stay as they are when the manual is rewritten. Changing one needs an upgrade step in CHANGELOG.md.
"""

import json
import pickle
import shlex
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import jax
import jax.numpy as jnp
import nltk
import numpy as np
import optax
import pytest
from alpino_examples import TYPABLE, alpino_xml

import zsp_jax
from zsp_jax import Parser, Preset, Tree, arrays, evaluate, load_model, read_gold, select, training, typelogic
from zsp_jax.cli.main import _parse_arguments

EXAMPLES = Path(__file__).with_name("ba5feb3")
SENTENCE = "every green window waits near this distant sailor."
WORDS = ("The", "ferry", "leaves", "today")
IN_PAIRS = np.kron(np.eye(2), np.full((2, 2), 0.5))  # each word attends only to its own pair
TWO_PAIRS = ((0, 4), (0, 2), (2, 4))


@pytest.fixture
def examples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLES, tmp_path / "examples"))


def first_record(path):
    return json.loads(Path(path).read_text("utf-8").splitlines()[0])


def test_every_command_line_is_still_understood():
    lines = (EXAMPLES / "commands.txt").read_text("utf-8").splitlines()[1:]
    commands = [shlex.split(line)[1:] for line in lines]
    assert [_parse_arguments(words).command for words in commands] == [words[0] for words in commands]


def test_the_presets_that_it_names_are_shipped():
    named = {"en-paper", "de-paper", "multi-vote", "en-probe", "multi-probe", "multi-probe-fast"}
    assert named <= set(zsp_jax.shipped_presets())
    assert "NP" in Preset.load("multi-probe").in_scheme("dependency").labels


def test_parsing(examples):
    parser = Parser.load("probe.json")
    tree = parser.parse(SENTENCE)
    assert str(tree) == first_record("expected/probe.jsonl")["tree"]
    assert [phrase.text for phrase in tree.phrases("NP")] == ["every green window", "this distant sailor"]
    assert (tree.status, tree.tags[0], tree.labels[0], tree.offsets[0]) == ("ok", "DET", "S", (0, 5))
    assert len(tree.confidence) == len(tree.spans)

    trees = parser.parse_all(zsp_jax.split_sentences("It rained. We stayed in."))
    assert [tree.words[0] for tree in trees] == ["It", "We"]
    assert pickle.loads(pickle.dumps(parser)).preset.sha256 == parser.preset.sha256

    sentences = zsp_jax.read_sentences("text.txt")
    zsp_jax.write_parses(
        sentences, parser.parse_all, "trees.jsonl", settings={"preset": parser.preset.sha256}
    )
    assert first_record("trees.jsonl")["words"][:3] == ["every", "green", "window"]


def test_evaluating(examples):
    frozen = first_record("evaluation.json")
    gold = read_gold("gold.trees", punctuation="remove")
    assert "20" in gold.describe()
    with pytest.warns(zsp_jax.ZspWarning, match="tuned on 20"):
        result = evaluate("gold.trees", parser=Parser.load("fit.json"))
    assert result.sentence_f1 == pytest.approx(frozen["sentence_f1"])

    right, left = (evaluate(gold, baseline=side) for side in ("right", "left"))
    assert "NP" in right.to_dict()["label_recall"]
    assert right.compare(left).difference == pytest.approx(right.sentence_f1 - left.sentence_f1)
    assert right.sentence_f1 == pytest.approx(frozen["baselines"]["right"])


def test_scoring_inside_ones_own_jit(examples):
    model = load_model("model")
    scorer = zsp_jax.DeviceScorer(read_gold("gold.trees", max_words=50), "fit.json", model)
    matched, predicted, gold = jax.jit(scorer.counts)(model.params).T
    frozen = first_record("evaluation.json")
    assert 200 * matched.sum() / (predicted.sum() + gold.sum()) == pytest.approx(
        frozen["corpus_f1"], abs=1e-3
    )
    assert jax.eval_shape(scorer.sentence_f1, model.params).shape == ()


def test_running_the_encoder(examples):
    model = load_model("model", layers=1)
    ids = model.tokenizer(["the sailor waits"], return_tensors="np")["input_ids"]
    positions, segments = np.arange(ids.shape[1])[None], np.ones_like(ids)
    encoder = zsp_jax.Encoder(model.config)
    hidden, attention = jax.jit(encoder.apply)({"params": model.params}, ids, positions, segments)
    assert hidden[-1].shape == (*ids.shape, 8)
    np.testing.assert_allclose(np.asarray(attention).sum(-1), 1, atol=1e-5)


class ByLength:
    """A model adapter whose words attend to words of the same length."""

    layers, heads = 1, 1

    def fits(self, sentences):
        return [len(words) <= 100 for words in sentences]

    def attention(self, sentences, heads):
        lengths = [np.array([len(word) for word in words]) for words in sentences]
        same = [(found[:, None] == found).astype(np.float32) for found in lengths]
        return [np.stack([rows / rows.sum(1, keepdims=True)] * len(heads)) for rows in same]


def test_ones_own_attention_score_and_model(tmp_path):
    (tmp_path / "gold.trees").write_text("(S (NP (DT The) (NN ferry)) (VP (VBZ leaves) (NN today)))")
    gold = read_gold(tmp_path / "gold.trees")
    models = {"mine": zsp_jax.PrecomputedAttention({WORDS: IN_PAIRS[None, None]})}
    preset = select(gold, models, "paper", top_k=1)
    assert Parser.load(preset, models=models).parse(WORDS).spans == TWO_PAIRS

    def density(attention, length):
        return arrays.inside_sums(attention) / jnp.maximum(arrays.span_widths(len(attention)), 1) ** 2

    scores = {"density": arrays.centred(density)}
    preset = select(gold, models, "vote", scores=scores)
    assert Parser.load(preset, models=models, scores=scores).parse(WORDS).spans == TWO_PAIRS

    models = {"by-length": ByLength()}
    parser = Parser.load(select(gold, models, "paper"), models=models)
    assert parser.parse(["a", "b", "cc", "dd"]).spans == TWO_PAIRS


def test_the_array_functions():
    @jax.jit
    def use_each(attention):
        chart = 5 * arrays.pair(attention, 4)
        best = arrays.cky(chart, 4)[0]
        _, totals = arrays.k_best(chart, 4, 3)
        drawn = arrays.sample_tree(chart, 4, jax.random.key(0))
        gradient = jax.grad(arrays.log_partition)(chart, 4)
        return best, totals, drawn, gradient, arrays.marginals(chart, 4)

    best, totals, drawn, gradient, marginals = use_each(np.pad(IN_PAIRS, (0, 2)))
    assert (best.start.tolist(), best.end.tolist()) == ([0, 0, 2, 0, 0], [2, 4, 4, 0, 0])
    assert totals[0] > totals[1] >= totals[2] and drawn.end.max() == 4
    assert marginals[0, 2] > 0.8 and gradient[0, 2] == pytest.approx(marginals[0, 2])


def test_reading_text_and_trees(tmp_path):
    (tmp_path / "notes.csv").write_text("key;note\nn1;It rained. We stayed in.\n")
    sentences = zsp_jax.read_sentences(tmp_path / "notes.csv", column="note", id_column="key")
    assert [(sentence.id, sentence.words[0]) for sentence in sentences] == [("n1", "It"), ("n1", "We")]
    assert zsp_jax.split_words("twee auto's", language="nl") == ["twee", "auto's"]

    (tmp_path / "gold.mrg").write_text(
        "( (S (NP (DT The) (NN ferry)) (VP (VBD left) (NP (-NONE- *))) (. .)) )"
    )
    assert next(zsp_jax.read_trees(tmp_path / "gold.mrg")).words == ("The", "ferry", "left", ".")
    assert read_gold(tmp_path / "gold.mrg").sentences[0].words == ("The", "ferry", "left")


def test_trees():
    theirs = nltk.Tree.fromstring("(S (NP (DT The) (NN ferry)) (VP (VBD left)))")
    tree = Tree.from_nltk(theirs)
    assert tree.spans == ((0, 3), (0, 2), (2, 3)) and tree.to_nltk() == theirs
    tree = Tree.from_spans(["The", "old", "ferry", "left"], [(0, 3), (1, 3)])
    pictures = [tree.to_text(), tree.to_text(width=10), tree.to_svg(), tree.to_latex(), tree.indented()]
    assert all("ferry" in picture for picture in pictures)


def test_pretraining(examples):
    zsp_jax.prepare(["test.tsv"], ["dev.tsv"], "mine", zsp_jax.PrepareOptions(vocab_size=200))
    assert Path("mine/corpus.json").exists()
    assert asdict(zsp_jax.PretrainConfig.load("tiny").updated({"steps": 100}))["steps"] == 100

    records = []
    config = zsp_jax.PretrainConfig.load("pretrain.toml")
    trained = zsp_jax.pretrain("corpus", config, "run", on_record=records.append)
    assert trained.dev["tag_accuracy"] > 0 and records[-1]["step"] == 20


def test_ones_own_training_loss(examples):
    config = zsp_jax.PretrainConfig.load("pretrain.toml").updated({"layers": 1, "log_every": 5})
    tagbert = zsp_jax.Pretraining("corpus", config, "mine")

    def objective(params, batch, key):
        output = tagbert.model.forward(params, batch, key)
        logits = output.hidden[-1] @ params["position_classifier"]["kernel"]
        labels = jnp.where(batch.rows.segments > 0, jnp.minimum(batch.rows.positions, 7), -1)
        return output.losses | {"position": training.cross_entropy(logits, labels)}

    rate = optax.cosine_decay_schedule(3e-3, config.steps)
    classifier = {"position_classifier": {"kernel": np.zeros((config.width, 8), np.float32)}}
    task = replace(
        tagbert.task,
        objective=objective,
        params=tagbert.task.params | classifier,
        weights={"position": 0.5},
        optimizer=optax.lion(rate),
        learning_rate=rate,
    )
    records = []
    training.train(task, tagbert.schedule, "mine", on_record=records.append)
    losses = [record["position_loss"] for record in records if "position_loss" in record]
    assert losses[-1] < losses[0]
    zsp_jax.export_run("mine", "exported")
    assert load_model("exported").config.layers == 1


def test_fine_tuning_and_tagging(examples):
    splits = zsp_jax.read_splits("pos", "dev.tsv", "test.tsv", "test.tsv")
    zsp_jax.finetune("model", splits, zsp_jax.FinetuneConfig("pos"), "mine")
    words, tags = zip(*zsp_jax.Tagger.load("mine").tag("the sailor waits."), strict=True)
    assert words == ("the", "sailor", "waits", ".") and set(tags) <= set(Path("dev.tsv").read_text().split())


def test_types_and_proof_nets(examples):
    noun_phrase, verb = typelogic.Atom("NP"), typelogic.parse_prefix("obj1 NP su NP SMAIN")
    assert verb == typelogic.parse_infix("<NP> obj1 → <NP> su → SMAIN")
    assert typelogic.passes_count_check([noun_phrase, verb, noun_phrase], goal=typelogic.Atom("SMAIN"))

    words = ("Luns", "weigert", "kleur", "te", "bekennen")
    net = typelogic.ProofNet(
        words=words,
        types=tuple(
            map(typelogic.parse_prefix, ["N", "vc TI su N SMAIN", "N", "cmp_body INF TI", "obj1 N INF"])
        ),
        goal=typelogic.Atom("SMAIN"),
        links=((0, 2), (3, 9), (4, 7), (6, 1), (8, 5)),
    )
    assert net.is_valid() and net.format(labels=False) == "weigert (te (bekennen kleur)) Luns"

    Path("nets.xml").write_text("".join(map(alpino_xml, TYPABLE)))
    terms = [sample.net.format() for result in typelogic.extract(["nets.xml"]) for sample in result.samples]
    assert net.format() in terms
    analysis = typelogic.ProofNetParser.load("proofnet").parse(list(words))
    assert analysis.status == "ok" and analysis.net.format() == net.format()
