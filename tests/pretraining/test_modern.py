"""Rotary tagBERT, and runs that start from another."""

import json
import shutil
from dataclasses import replace

import jax
import numpy as np
import optax
import pytest
import torch
import transformers
from family_models import write_model
from torch.utils.flop_counter import FlopCounterMode
from training_samples import CONFIG

from zsp_jax.cli.main import main
from zsp_jax.errors import ZspError
from zsp_jax.files.buckets import locate
from zsp_jax.models.flops import block_flops
from zsp_jax.pairs.scoring import score_pairs
from zsp_jax.pretraining import architecture
from zsp_jax.pretraining.config import PretrainConfig
from zsp_jax.pretraining.corpus.options import PrepareOptions
from zsp_jax.pretraining.corpus.preparation import prepare
from zsp_jax.pretraining.dev import DevScorer
from zsp_jax.pretraining.dry_run import memory_bytes
from zsp_jax.pretraining.export import export_run
from zsp_jax.pretraining.origin import Origin
from zsp_jax.pretraining.run import Pretraining, pretrain
from zsp_jax.pretraining.saved import read_checkpoint
from zsp_jax.pretraining.stream import TagBertBatch
from zsp_jax.pretraining.tagbert import TagBert, count_parameters, parameter_shapes
from zsp_jax.tagging.tagger import Tagger
from zsp_jax.tokens.rows import Rows, Targets
from zsp_jax.tokens.tokenized import TokenizedSentences
from zsp_jax.training import Task, adamw, wsd_schedule
from zsp_jax.training.stepping import initial_state, lower_step
from zsp_jax.training.storage.logs import read_metrics
from zsp_jax.treebanks.tagged import read_tagged

MODERN = replace(
    CONFIG, architecture="modernbert", local_attention=4, rope_theta=50.0, attention_dropout=0, schedule="wsd"
)
IDS = np.arange(5, 45)[None]


def word_logits(model, params):
    """The logits at every token of `IDS`."""
    places = np.arange(IDS.size)
    everywhere = Targets(places, np.zeros_like(places))
    batch = TagBertBatch(Rows(IDS, places[None], np.ones_like(IDS)), everywhere, everywhere)
    return jax.jit(model.forward)(params, batch).logits["word"]


@pytest.fixture(scope="module")
def modern(corpus, tmp_path_factory):
    """A finished run's folder, its export, and what it returned."""
    folder = tmp_path_factory.mktemp("modern")
    pairs = [f"{name} sees the old ferry .,{name} the sees old ferry ." for name in ("Anna", "Lima", "She")]
    pairs += [f"the {noun} leaves .,leaves {noun} the ." for noun in ("ferry", "dog", "cat", "child")]
    (folder / "pairs.csv").write_text("\n".join(["good,bad", *pairs]))
    trained = pretrain(corpus, replace(MODERN, pairs=str(folder / "pairs.csv")), folder / "run")
    export_run(folder / "run", folder / "model")
    return folder / "run", folder / "model", trained


def test_it_learns_and_its_export_has_our_logits_in_transformers(modern, corpus):
    run, folder, trained = modern
    assert trained.dev["word_loss"] < read_metrics(locate(run))[0]["start_dev_word_loss"] - 0.3
    model, info = transformers.AutoModelForMaskedLM.from_pretrained(folder, output_loading_info=True)
    assert type(model).__name__ == "ModernBertForMaskedLM" and not any(info.values())
    assert model.config.rope_parameters["full_attention"]["rope_theta"] == 50

    blocked = Pretraining(corpus, replace(MODERN, attention="blocked")).model
    ours = word_logits(blocked, trained.params)
    np.testing.assert_allclose(ours, model(torch.tensor(IDS)).logits[0].detach(), atol=1e-4)


def test_the_export_tags_as_the_run_did(modern, tagged):
    dev = list(read_tagged(tagged / "dev.tsv"))
    predicted = [tag for tags in Tagger.load(modern[1]).tag_all(s.words for s in dev) for tag in tags]
    gold = [tag for sentence in dev for tag in sentence.tags]
    assert modern[2].dev["tag_accuracy"] == pytest.approx(100 * np.mean(np.equal(gold, predicted)))


def test_the_run_logs_the_accuracy_that_its_export_has_on_minimal_pairs(modern):
    run, model, _ = modern
    first, *_, last = read_metrics(locate(run))
    expected = score_pairs(run.with_name("pairs.csv"), model).accuracy
    assert last["dev_pair_accuracy"] == pytest.approx(expected) and "start_dev_pair_accuracy" in first


@pytest.mark.parametrize(
    ("command", "options"),
    [("select", "--method paper --score pair-hellinger --no-controls"), ("train", "--steps 1")],
)
def test_the_export_makes_a_parser(modern, command, options, tmp_path, capsys):
    trees = tmp_path / "gold.trees"
    trees.write_text(
        "".join(f"(S (NP (N {name})) (VP (V sees) (NP (D the) (N ferry))))\n" for name in "ABCDEFGH")
    )
    preset = tmp_path / "parser" / "preset.json" if command == "train" else tmp_path / "preset.json"
    output = preset.parent if command == "train" else preset
    assert main([command, str(trees), "--model", str(modern[1]), *options.split(), "-o", str(output)]) == 0
    capsys.readouterr()
    assert main(["parse", "--preset", str(preset), "--text", "Anna sees Lima", "--format", "jsonl"]) == 0
    assert json.loads(capsys.readouterr().out)["words"] == ["Anna", "sees", "Lima"]


def test_published_weights_are_continued_in_their_own_shape(corpus, tmp_path):
    source = write_model("modernbert", tmp_path)
    shutil.copytree(corpus / "tokenizer", tmp_path, dirs_exist_ok=True)
    changes = {"start_from": str(tmp_path), "tag_block": 1, "dtype": "float32", "batch_size": 16}
    tagbert = Pretraining(corpus, PretrainConfig.load("modern-base").updated(changes))
    ours = word_logits(tagbert.model, tagbert.task.params)
    np.testing.assert_allclose(ours, source(torch.tensor(IDS)).logits[0].detach(), atol=1e-4)


@pytest.mark.hub
def test_modernbert_base_knows_english_before_its_first_step(tmp_path):
    name, train, dev = "answerdotai/ModernBERT-base", tmp_path / "train.txt", tmp_path / "dev.txt"
    train.write_text("The old ferry leaves the harbour before dawn.")
    dev.write_text(
        "Paris is the capital of France, and the largest city in the country. It lies on the river Seine, "
        "and has been one of the most important centres of art and science in Europe for many hundreds of "
        "years. Millions of people visit the city every year, and most of them go to see the Eiffel Tower."
    )
    options = PrepareOptions(name, documents=True, language="en")
    prepare([], [dev], tmp_path / "corpus", options, untagged=[train])
    changes = {"start_from": name, "dtype": "float32", "batch_size": 1, "row_tokens": 64}
    task = Pretraining(tmp_path / "corpus", PretrainConfig.load("modern-base").updated(changes)).task
    assert task.evaluate(task.params)["word_loss"] < 3  # chance is 10.8


def test_an_export_is_continued_with_all_its_weights(modern, corpus):
    task = Pretraining(corpus, replace(CONFIG, start_from=str(modern[1]))).task
    jax.tree.map(np.testing.assert_array_equal, task.params, modern[2].params)
    assert "width" not in task.settings  # the source's was used


def test_a_new_phase_takes_weights_and_moments_and_may_change_the_rotary_base(modern, corpus):
    run = modern[0]
    assert (run / "checkpoints" / "18").exists()  # where the decay began
    earlier = Pretraining(corpus, MODERN)
    config = replace(MODERN, start_from=f"{run}/checkpoints/18", rope_theta=900.0, row_tokens=96)
    phase, saved = Pretraining(corpus, config), read_checkpoint(run, 18, with_optimizer=True)
    state, _ = initial_state(phase.task, seed=0)
    adam, schedule = (
        optax.tree.get(state.optimizer, name) for name in ("ScaleByAdamState", "ScaleByScheduleState")
    )
    jax.tree.map(np.testing.assert_array_equal, (state.params, adam), (saved.params, saved.adam))
    assert (adam.count, schedule.count) == (18, 0) and adam.nu["encoder"]["final_norm"]["scale"].all()
    assert phase.model.config.frequencies[0][1] == pytest.approx(900 ** (-2 / 8))
    assert phase.model.config.frequencies[1] == earlier.model.config.frequencies[1]
    assert not np.array_equal(phase.stream.sentences_at(0).ids, earlier.stream.sentences_at(0).ids)


def test_a_run_cannot_be_lengthened_once_its_decay_has_begun(modern, corpus):
    with pytest.raises(ZspError, match="from 20 to 40 after step 18, where decay begins"):
        Pretraining(corpus, replace(MODERN, steps=40), modern[0])


def test_tags_keep_their_weights_by_name():
    earlier = {
        "tag_classifier": {"output": {"kernel": np.array([[1.0, 2, 3]]), "bias": np.array([4.0, 5, 6])}}
    }
    fresh = jax.tree.map(lambda x: np.zeros((*x.shape[:-1], 4)), earlier)
    carried = Origin({}, earlier, ["[UNK]", "N", "V"]).carried_into(fresh, ["[UNK]", "V", "ADJ", "N"], [1])
    output = carried["tag_classifier"]["output"]
    assert output["kernel"].tolist() == [[1, 3, 0, 2]] and output["bias"].tolist() == [4, 6, 0, 5]


def test_the_rate_warms_up_stays_and_decays():
    rates = [float(wsd_schedule(1.0, 2, 9, 4, "sqrt")(step)) for step in range(9)]
    assert rates == pytest.approx([0.5, 1, 1, 1, 1, 1, 0.5, 1 - 0.5**0.5, 1 - 0.75**0.5])


def test_modern_base_is_modernbert_base_with_pytorchs_count_of_products(corpus):
    config, tokenizer = PretrainConfig.load("modern-base"), Pretraining(corpus, CONFIG).corpus.tokenizer()
    settings = architecture.as_trained(architecture.new_model_settings(config, 50_368, tokenizer), config)
    encoder = architecture.encoder_config(json.loads(json.dumps(settings)), config.dropout)
    with torch.device("meta"):
        reference = transformers.ModernBertForMaskedLM(
            transformers.ModernBertConfig(attn_implementation="eager")
        )
    assert count_parameters(parameter_shapes(TagBert(encoder, 0, (7,)))) == reference.num_parameters()

    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        reference.model.layers[0](torch.ones(1, 60, 768), position_embeddings=[torch.ones(1, 60, 64)] * 2)
    assert block_flops(encoder, np.array([60])) == counter.get_total_flops()  # 60 tokens fit any window
    distances = abs(np.subtract.outer(np.arange(500), np.arange(500)))
    unseen = 14 / 22 * (distances > 64).sum()
    all_global = block_flops(replace(encoder, reaches=(None,) * 22), np.array([500]))
    assert all_global - block_flops(encoder, np.array([500])) == pytest.approx(4 * 768 * unseen)


@pytest.mark.parametrize(("platform", "sharding"), [("tpu", "full"), ("cuda", "optimizer")])
def test_long_rows_lower_for_accelerators_without_a_weight_for_every_pair(corpus, platform, sharding):
    config = replace(MODERN, width=128, row_tokens=1024, local_attention=128, dtype="bfloat16", remat=True)
    task = Pretraining(corpus, replace(config, sharding=sharding), platform=platform).task
    text = lower_step(task, jax.devices(), platform).as_text()
    assert ("tpu_custom_call" in text) == (platform == "tpu")
    assert "all_gather" in text and "reduce_scatter" in text and "1024x1024x" not in text


def test_a_dev_document_longer_than_any_in_training_gets_a_row_that_splash_takes(corpus):
    tagbert = Pretraining(corpus, replace(MODERN, attention="splash"))
    length = tagbert.stream.template.shape.tokens + 10
    dev = TokenizedSentences(np.full(length, 9, np.int32), np.ones(length, np.int32), np.array([length]))
    masked, _ = DevScorer(tagbert.model, dev, tagbert.stream, "none")._batches(0)
    assert masked.rows.ids.shape[-1] % 128 == 0


@pytest.mark.slow
def test_three_base_blocks_train_on_a_row_of_8192_tokens_in_under_3_gb(corpus):
    """In the config's bfloat16, with ModernBERT's vocabulary and the optimiser's state. Nothing runs."""
    tagbert = Pretraining(corpus, PretrainConfig.load("modern-base").updated({"layers": 3, "tag_block": 2}))
    model = TagBert(replace(tagbert.model.config, vocab_size=50_368), 2883, (2,), tagbert.model.dtype)
    row, words, tags = (np.zeros(shape, np.int32) for shape in ((1, 1, 1, 8192), (1, 1, 2700), (1, 1, 8192)))
    batch = TagBertBatch(Rows(row, row, row), Targets(words, words), Targets(tags, tags))

    def objective(params, batch, key):
        return model.forward(params, batch, key).losses

    task = Task(objective, parameter_shapes(model), adamw(1e-3, clip_norm=1), lambda _: batch, {})
    assert memory_bytes(lower_step(task, jax.devices()).compile()) < 3e9
