import json
import runpy
import shutil
import statistics
from pathlib import Path

import jax
import numpy as np
import pytest
import torch
import transformers
from family_models import MODELS, ROTARY, write_model
from seqeval.metrics import f1_score

from zsp_jax import FinetuneConfig, finetune, split_sentences
from zsp_jax.cli.main import main
from zsp_jax.errors import ZspError
from zsp_jax.models.huggingface import export
from zsp_jax.models.huggingface.loading import load_model
from zsp_jax.tagging.splits import TaggedSplits, keep_apart, load_splits, read_splits
from zsp_jax.tagging.tagger import Tagger
from zsp_jax.tagging.task import truncated
from zsp_jax.tokens.rows import Rows
from zsp_jax.treebanks.tagged import Layout, TaggedSentence, read_tagged


def files(tagged, **others):
    paths = {split: tagged / f"{split}.tsv" for split in ("train", "dev", "test")} | others
    return [part for split, path in paths.items() for part in (f"--{split}", str(path))]


@pytest.fixture(scope="module")
def tuned(exported, tagged, tmp_path_factory):
    """An entity tagger, tested on a file that ends in a very long sentence."""
    folder = tmp_path_factory.mktemp("tuned")
    text = (tagged / "test.tsv").read_text()
    (folder / "test.tsv").write_text(text + text.replace("\n\n", "\n"))
    options = [
        "--task",
        "ner",
        "--tag-column",
        "3",
        "--epochs",
        "6",
        "--learning-rate",
        "0.005",
        "--batch-size",
        "8",
    ]
    command = ["finetune", "--model", str(exported), *files(tagged, test=folder / "test.tsv"), *options]
    command += ["--seeds", "2", "--max-tokens", "40", "-o", str(folder / "model")]
    assert main(command) == 0
    return folder / "model", command


def test_it_learns_and_every_test_word_is_scored(tuned, tagged, capsys):
    folder, command = tuned
    assert main([*command, "--json"]) == 0
    printed = capsys.readouterr()
    results = json.loads(printed.out)
    assert printed.err.count("resumed from step 228") == 2
    scores = [run["test_score"] for run in results["runs"]]
    assert results["test_score"] == statistics.mean(scores) > 80
    assert results["test_spread"] == statistics.stdev(scores)
    assert results["test_words"] == 2 * sum(len(s.words) for s in read_tagged(tagged / "test.tsv"))
    gold, predicted = (
        [list(s.tags) for s in read_tagged(folder / "test_predictions.tsv", Layout(tag_column=n))]
        for n in (2, 3)
    )
    assert len(gold[-1]) > 300
    assert scores[results["saved_seed"]] == pytest.approx(100 * f1_score(gold, predicted))


def test_the_epoch_is_selected_on_dev(tuned):
    results = json.loads((tuned[0] / "results.json").read_text())
    lines = (tuned[0] / "runs" / "seed-0" / "metrics.jsonl").read_text().splitlines()
    best = max(map(json.loads, lines), key=lambda record: record.get("dev_f1", -1))
    assert (results["runs"][0]["step"], results["runs"][0]["dev_score"]) == pytest.approx(
        (best["step"], best["dev_f1"])
    )


def test_a_finished_run_is_not_passed_off_as_another(tuned, capsys):
    assert main([*tuned[1], "--learning-rate", "0.5"]) == 1
    assert "learning_rate was 0.005 and is now 0.5" in capsys.readouterr().err
    assert main([*tuned[1], "--task", "pos", "--tag-column", "2", "--seed", "7"]) == 1
    assert "task was ner and is now pos" in capsys.readouterr().err


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_best_of_all_seeds_stays_and_omitted_settings_are_the_runs_own(tuned, tmp_path):
    folder = shutil.copytree(tuned[0], tmp_path / "moved")
    before = {name: (folder / name).read_bytes() for name in ("results.json", "model.safetensors")}
    worse = 1 - json.loads(before["results.json"])["saved_seed"]
    command = tuned[1][: tuned[1].index("--epochs")]
    assert main([*command, "--seed", str(worse), "-o", str(folder)]) == 0
    assert before == {name: (folder / name).read_bytes() for name in before}


def test_a_finished_tagger_outlasts_its_checkpoints_and_a_failed_replacement(
    tuned, tmp_path, monkeypatch, capsys
):
    folder = shutil.copytree(tuned[0], tmp_path / "moved")
    command, before = [*tuned[1], "-o", str(folder)], snapshot(folder)

    def fail(task, schedule, run):
        assert not run.exists()
        run.mkdir(parents=True)
        raise ZspError("the loss is not finite")

    monkeypatch.setattr("zsp_jax.tagging.finetuning.train", fail)
    assert main([*command, "--learning-rate", "9", "--overwrite"]) == 1
    assert main([*command, "--test", str(folder / "test_predictions.tsv"), "--overwrite"]) == 1
    assert snapshot(folder) == before
    shutil.rmtree(folder / "runs")
    capsys.readouterr()
    assert main([*command, "--epochs", "1"]) == main([*command, "--batch-size", "4"]) == 1
    errors = capsys.readouterr().err
    assert "finished 6 epochs" in errors and "finished fine-tuning run" in errors


def test_a_folder_that_only_looks_like_a_run_is_refused(tuned, tmp_path):
    (tmp_path / "runs/seed-42").mkdir(parents=True)
    for name in ("config.json", "runs/seed-42/run.json"):
        (tmp_path / name).write_text("{}")
        before = snapshot(tmp_path)
        assert main([*tuned[1], "-o", str(tmp_path)]) == 1
        assert snapshot(tmp_path) == before


def test_dev_and_test_sentences_are_not_trained_on(exported, tmp_path, monkeypatch, capsys):
    def sentences(*texts):
        return [
            TaggedSentence(tuple(text.split()), ("A", "B", "B")[: len(text.split())], 1) for text in texts
        ]

    trained_on = []

    def note(source, splits, config, seed):
        trained_on.extend(" ".join(sentence.words) for sentence in splits.train)
        raise KeyboardInterrupt

    monkeypatch.setattr("zsp_jax.tagging.finetuning.finetuning_task", note)
    train = sentences("Owls hoot .", "Bats fly", "Eels swim !", "Moles dig")
    splits = TaggedSplits(train, sentences("owls hoot"), sentences("Eels swim .", "Ants march"))
    with pytest.raises(KeyboardInterrupt):
        finetune(exported, splits, FinetuneConfig("pos"), tmp_path / "out")
    assert trained_on == ["Bats fly", "Moles dig"] and "left out 2 training" in capsys.readouterr().err


def test_no_epoch_is_chosen_on_test_sentences():
    train = [TaggedSentence(("Owl", str(number)), ("A", "B"), number) for number in range(15)]
    bats, loud_bats, eels = (TaggedSentence((word,), ("A",), 1) for word in ("Bats", "BATS!", "Eels"))
    splits, counts = keep_apart(TaggedSplits(train, [bats, eels], [loud_bats]))
    assert splits == (train, [eels], [loud_bats]) and counts["dev_dropped"] == 1
    splits, counts = keep_apart(TaggedSplits(train, [bats], [bats]))
    assert splits == (train[1:10] + train[11:], [train[0], train[10]], [bats])
    assert counts == {"held_out_dropped": 0, "dev_dropped": 1, "dev_from_train": 2}


def test_strict_scores_of_iob1_labels_are_refused(tmp_path):
    iob1 = [TaggedSentence(("Ann", "Bo", "met", "Cy"), ("I-PER", "B-PER", "O", "I-PER"), 1)]
    with pytest.raises(ZspError, match="would ignore 2 of the 3 dev entities"):
        finetune("unread", TaggedSplits(iob1, iob1, iob1), FinetuneConfig("ner", strict=True), tmp_path)


def test_dev_sentences_without_entities_are_refused_before_the_model_is_read(tmp_path):
    named, plain = ([TaggedSentence(("Ann", "waits"), (tag, "O"), 1)] for tag in ("B-PER", "O"))
    with pytest.raises(ZspError, match="the dev sentences have no entities"):
        finetune("unread", TaggedSplits(named, plain, named), FinetuneConfig("ner"), tmp_path)


def test_transformers_gives_the_same_labels(tuned, tagged):
    model, info = transformers.AutoModelForTokenClassification.from_pretrained(
        tuned[0], output_loading_info=True
    )
    assert not any(info.values())
    tokenizer = transformers.AutoTokenizer.from_pretrained(tuned[0])
    sentences = [list(sentence.words) for sentence in read_tagged(tagged / "dev.tsv")]
    for words, tags in zip(sentences, Tagger.load(tuned[0]).tag_all(sentences), strict=True):
        inputs = tokenizer(words, is_split_into_words=True, return_tensors="pt")
        best = model(**inputs).logits[0].argmax(-1).tolist()
        assert tags == [model.config.id2label[best[inputs.word_ids().index(n)]] for n in range(len(words))]


def test_the_top_tags_have_transformers_probabilities(tuned, capsys):
    words = ["Anna", "Rossi", "unfolds", "Lima"]
    assert main(["tag", "--model", str(tuned[0]), "--text", " ".join(words), "--top", "3"]) == 0
    record = json.loads(capsys.readouterr().out)
    model = transformers.AutoModelForTokenClassification.from_pretrained(tuned[0])
    inputs = transformers.AutoTokenizer.from_pretrained(tuned[0])(words, is_split_into_words=True)
    probabilities = model(torch.tensor([inputs.input_ids])).logits[0].softmax(-1)
    for number, pairs in enumerate(record["top"]):
        best = probabilities[inputs.word_ids().index(number)].topk(3)
        assert [tag for tag, _ in pairs] == [model.config.id2label[n] for n in best.indices.tolist()]
        assert [share for _, share in pairs] == pytest.approx(best.values.tolist(), abs=1e-4)
    assert record["tags"] == [pairs[0][0] for pairs in record["top"]] and len(record["top"]) == 4


@pytest.mark.parametrize("sentence", [None, float("nan"), b"Owls", "Owls", ["Owls", None]])
def test_what_is_no_list_of_words_is_refused_with_its_number(tuned, sentence):
    with pytest.raises(ZspError, match="sentence 2"):
        list(Tagger.load(tuned[0]).tag_all([["Anna"], sentence]))


def test_truncation_keeps_the_most_words_that_fit(exported, tagged):
    source, sentences = load_model(exported), list(read_tagged(tagged / "dev.tsv"))
    cut = truncated(sentences, source, 12)
    for whole, kept in zip(sentences, cut, strict=True):
        sizes = range(1, len(whole.words) + 1)
        most = max(n for n in sizes if len(source.splitter.split([whole.words[:n]])[0].ids) <= 12)
        assert kept[:2] == (whole.words[:most], whole.tags[:most])
    assert cut != sentences


def test_the_tag_command_labels_every_word_of_awkward_input(tuned, tmp_path, capsys):
    lines = ["Anna sees \u200b [MASK] 🙂 Lima", "the ferry waits " * 270, "x" * 90]
    (tmp_path / "input").write_text("\n".join(lines))
    command = ["tag", str(tmp_path / "input"), "--model", str(tuned[0]), "--input", "tokens"]
    assert main([*command, "--format", "jsonl"]) == 0
    records = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [record["words"] for record in records] == [line.split() for line in lines]
    assert (records[0]["tags"][0], records[0]["tags"][-1]) == ("B-PER", "B-LOC")
    assert main([*command, "-o", str(tmp_path / "tagged.tsv")]) == 0
    assert [list(s.tags) for s in read_tagged(tmp_path / "tagged.tsv")] == [
        record["tags"] for record in records
    ]
    assert main([*command, "-o", str(tmp_path / "input")]) == 1
    assert Tagger.load(tuned[0]).tag("") == []
    assert Tagger.load(tuned[0]).tag("Anna waits.") == [("Anna", "B-PER"), ("waits", "O"), (".", "O")]
    assert list(Tagger.load(tuned[0]).tag_all(split_sentences("Anna waits."))) == [["B-PER", "O", "O"]]


def test_a_model_without_a_classifier_cannot_tag(tiny_bert):
    with pytest.raises(ZspError, match="no tag classifier"):
        Tagger.load(tiny_bert)


def test_a_tuned_modernbert_gives_our_logits_in_transformers(tagged, tmp_path):
    write_model("modernbert-biases", tmp_path / "source")
    arguments = ["--model", str(tmp_path / "source"), "--task", "pos", "--tag-column", "2", *files(tagged)]
    assert main(["finetune", *arguments, "--epochs", "0.2", "-o", str(tmp_path / "tagger")]) == 0
    tagger, ids = Tagger.load(tmp_path / "tagger"), np.arange(5, 25)[None]
    loader = transformers.AutoModelForTokenClassification
    model, info = loader.from_pretrained(tmp_path / "tagger", output_loading_info=True)
    rows = Rows(ids, np.arange(20)[None], np.ones_like(ids))
    ours = jax.jit(tagger.model.apply)({"params": tagger.params}, rows, np.arange(20))
    np.testing.assert_allclose(ours, model(torch.tensor(ids)).logits[0].detach(), atol=1e-4)
    assert not any(info.values())


def test_a_decoder_is_refused_before_any_training(tagged, tmp_path, capsys):
    write_model("llama", tmp_path / "source")
    arguments = ["--model", str(tmp_path / "source"), "--task", "pos", "--tag-column", "2", *files(tagged)]
    assert main(["finetune", *arguments, "-o", str(tmp_path / "tagger")]) == 1
    assert "cannot be fine-tuned" in capsys.readouterr().err


@pytest.mark.parametrize("family", [name for name in MODELS if name not in ("flaubert-large", *ROTARY)])
def test_every_family_is_written_as_a_token_classifier_with_its_own_weights(family, tmp_path):
    original = write_model(family, tmp_path / "source")
    source, folder = load_model(tmp_path / "source"), tmp_path / "tagger"
    folder.mkdir()
    settings = export.for_task(json.loads((source.folder / "config.json").read_text()), "TokenClassification")
    classifier = export.linear_tensors(
        "classifier", {"kernel": np.ones((32, 2), "f"), "bias": np.ones(2, "f")}
    )
    export.write_model(folder, settings, source.params, source.tokenizer, classifier)
    model, info = transformers.AutoModelForTokenClassification.from_pretrained(
        folder, output_loading_info=True
    )
    assert not any(info.values()) and [type(model).__name__] == settings["architectures"]
    words = [["The", "old", "ferry", "café"]]
    assert load_model(folder).splitter.split(words) == source.splitter.split(words)
    ids = torch.tensor([source.splitter.split(words)[0].ids])
    torch.testing.assert_close(model.base_model(ids)[0], original.base_model(ids)[0], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("task", "column", "message"),
    [("ner", 2, "train.tsv:1: this sentence has the label 'DET'"), ("pos", 3, "these are entity labels")],
)
def test_the_wrong_kind_of_label_is_refused(task, column, message, tagged):
    with pytest.raises(ZspError, match=message):
        read_splits(task, *files(tagged)[1::2], Layout(tag_column=column))


def test_conllu_gives_coarse_and_fine_tags(tmp_path):
    rows = "1\tDit\t_\tPRON\t{}\tPerson=3\t0\t_\t_\t_\n2\tkan\t_\tVERB\t{}\t_\t1\t_\t_\t_\n"
    (tmp_path / "a").write_text(rows.format("VNW", "WW"))
    (tmp_path / "b").write_text(rows.format("_", "_"))
    assert read_splits("pos", *[tmp_path / "a"] * 3).train[0].tags == ("PRON", "VERB")
    assert read_splits("pos-fine", *[tmp_path / "a"] * 3).train[0].tags == ("VNW", "WW")
    assert read_splits("pos-fine", *[tmp_path / "b"] * 3).train[0].tags == ("PRON|Person=3", "VERB|_")


def test_a_dataset_is_built_by_name_with_the_catalogues_conll_reader(tagged, tmp_path):
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.dataset_builders.conll.conll_dataset_builder import ConllBuilderConfig

    columns = {
        "tokens": tfds.features.Sequence(tfds.features.Text()),
        "pos": tfds.features.Sequence(tfds.features.Text()),
        "ner": tfds.features.Sequence(tfds.features.ClassLabel(names=["O", "B-PER", "I-PER", "B-LOC"])),
        "supertags": tfds.features.Sequence(tfds.features.Text()),
    }

    class LocalEntities(tfds.dataset_builders.ConllDatasetBuilder):
        VERSION = tfds.core.Version("1.0.0")
        BUILDER_CONFIGS = [ConllBuilderConfig(name="en", separator="\t", ordered_features=columns)]

        def _info(self):
            return self.create_dataset_info()

        def _split_generators(self, _):
            return {
                split: self._generate_examples(tagged / f"{split}.tsv") for split in ("train", "dev", "test")
            }

    for task, column in (("ner", 3), ("pos", 2)):  # built, then found
        expected = read_splits(task, *files(tagged)[1::2], Layout(tag_column=column))
        for found, wanted in zip(load_splits(task, "local_entities/en", tmp_path), expected, strict=True):
            assert sorted(s[:2] for s in found) == sorted(s[:2] for s in wanted)
    with pytest.raises(ZspError, match="has no feature called xpos"):
        load_splits("pos-fine", "local_entities/en", tmp_path)


def test_universal_dependencies_as_the_catalogue_stores_it_loses_its_range_lines(tmp_path):
    pytest.importorskip("conllu")
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.dataset_builders.conll import conllu_dataset_builder_utils as catalogue

    rows = [("1-2", "du", "_"), ("1", "de", "ADP"), ("2", "le", "DET"), ("3", "pain", "NOUN")]
    lines = (f"{n}\t{word}\t_\t{tag}\t_\t_\t0\t_\t_\t_\n" for n, word, tag in rows)
    (tmp_path / "fr.conllu").write_text(f"# sent_id = 1\n# text = du pain\n{''.join(lines)}\n")
    features = catalogue.UNIVERSAL_DEPENDENCIES_FEATURES

    class LocalTreebank(tfds.dataset_builders.ConllUDatasetBuilder):
        VERSION = tfds.core.Version("1.0.0")
        BUILDER_CONFIGS = [catalogue.get_universal_morphology_config("fr", features, name="fr")]

        def _info(self):
            return self.create_dataset_info()

        def _split_generators(self, _):
            return {
                split: self._generate_examples(tmp_path / "fr.conllu") for split in ("train", "dev", "test")
            }

    (sentence,) = load_splits("pos", "local_treebank/fr", tmp_path / "datasets").test
    assert sentence[:2] == (("de", "le", "pain"), ("ADP", "DET", "NOUN"))


@pytest.mark.slow
def test_the_table_recipe_fills_a_cell_and_freezes_what_it_is_told(exported, tagged, tmp_path, capsys):
    root = Path(__file__).parents[2]
    options = [
        "--model",
        exported,
        "--lassy-ud",
        tagged,
        "--seeds",
        "1",
        "--epochs",
        "1",
        "--freeze",
        "1",
        "-o",
        tmp_path,
    ]
    runpy.run_path(str(root / "eval" / "tagging_table.py"))["main"](list(map(str, options)))
    printed = capsys.readouterr().out
    (results,) = tmp_path.glob("*/*/results.json")
    header, _, *rows = (line.split("|")[1:-1] for line in printed.splitlines())
    table = {row[0].strip(): dict(zip(header[1:], row[1:], strict=True)) for row in rows}
    filled = {column.strip(): cell.strip() for column, cell in table[str(exported)].items() if cell.strip()}
    assert filled == {"Lassy UD POS": f"{json.loads(results.read_text())['test_score']:.1f}"}
    assert table["tagBERT (published)"][" Lassy UD POS "] == " 96.7 "  # the paper's figure for that corpus
    before, after = load_model(exported).params, load_model(results.parent).params
    unchanged = {
        name: jax.tree.all(jax.tree.map(np.array_equal, before[name], after[name])) for name in before
    }
    assert unchanged == {"embeddings": True, "block_0": True, "block_1": False}
