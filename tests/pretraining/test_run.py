import json
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import torch
import transformers
from family_models import write_model
from flax.traverse_util import flatten_dict
from torch.utils.flop_counter import FlopCounterMode
from training_samples import CONFIG, write_config

from zsp_jax import Parser, Preset, evaluate, read_gold
from zsp_jax.cli.main import main
from zsp_jax.errors import ZspError
from zsp_jax.files.buckets import locate
from zsp_jax.models.config import EncoderConfig
from zsp_jax.models.flops import block_flops
from zsp_jax.models.huggingface.export import bert_settings
from zsp_jax.parsing.preset import Member
from zsp_jax.pretraining import classifier_loss
from zsp_jax.pretraining.config import PretrainConfig
from zsp_jax.pretraining.corpus.preparation import PrepareOptions, prepare
from zsp_jax.pretraining.corpus.storage import PreparedCorpus
from zsp_jax.pretraining.export import export_run
from zsp_jax.pretraining.run import Pretraining, pretrain
from zsp_jax.pretraining.stream import TagBertBatch, TargetCounts
from zsp_jax.pretraining.tagbert import TagBert, initial_params, parameter_shapes
from zsp_jax.tagging.tagger import Tagger
from zsp_jax.tokens.rows import Rows, Targets
from zsp_jax.training.optimizer import adamw
from zsp_jax.training.slices import AXIS
from zsp_jax.training.step import LossSums, State, train_step
from zsp_jax.training.storage.logs import RunLog, read_metrics
from zsp_jax.training.task import Task
from zsp_jax.treebanks.tagged import read_tagged

NO_DROPOUT = replace(CONFIG, dropout=0, attention_dropout=0)


def one_step(objective, params, microbatches, weights=None):
    """With plain gradient descent at rate 1. `vmap` stands in for the devices."""
    optimizer = optax.sgd(1.0)
    state = State(params, optimizer.init(params), np.zeros(2, np.uint32))
    weight_of = Task(objective, params, optimizer, None, {}, weights=weights or {}).weight_of
    step = partial(train_step, objective, weight_of, optimizer, state, {}, step=1, stop=jnp.zeros((), int))
    return jax.tree.map(lambda x: x[0], jax.jit(jax.vmap(step, axis_name=AXIS))(microbatches))


def our_logits(model, params, ids):
    everywhere = Targets(np.arange(len(ids)), np.zeros(len(ids), int))
    rows = Rows(np.array([ids]), np.arange(len(ids))[None], np.ones((1, len(ids)), int))
    return jax.jit(model.apply)({"params": params}, TagBertBatch(rows, everywhere, everywhere)).logits


def load_masked_lm(folder):
    model, info = transformers.AutoModelForMaskedLM.from_pretrained(folder, output_loading_info=True)
    assert not any(info.values())
    return model, transformers.AutoTokenizer.from_pretrained(folder)


def test_losses_fall_and_are_logged(pretrained):
    records = read_metrics(locate(pretrained[0]))
    assert [record["step"] for record in records] == list(range(1, 21))
    for loss in ("word_loss", "tag_loss"):
        assert records[-1][loss] < records[0][loss] - 0.3
    assert {"word_accuracy", "tag_accuracy", "dev_word_loss", "dev_tag_accuracy"} <= records[-1].keys()


def test_packing_accumulation_scan_and_remat_change_neither_losses_nor_gradients(corpus):
    results = []
    for changes in ({"packing": False, "remat": True}, {"microbatches": 3, "blocks": "scan", "remat": True}):
        task = Pretraining(corpus, replace(NO_DROPOUT, **changes)).task
        state, outcome = one_step(task.objective, task.params, task.batch_at(0))
        results.append((state.params, outcome.sums))
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-6), *results)


def test_blocks_of_targets_and_skipped_slots_change_neither_losses_nor_gradients(corpus, monkeypatch):
    """The words run over their usual number, and the tags leave their spare slots empty."""
    tagbert = Pretraining(corpus, replace(NO_DROPOUT, layers=1))
    batch = jax.tree.map(lambda x: x[0, 0], tagbert.stream.batch_at(0))
    words, tags = (int((targets.labels >= 0).sum()) for targets in (batch.words, batch.tags))
    assert words > 3 and tags < len(batch.tags.labels)

    def results(usual):
        def loss(params):
            sums = tagbert.model.clone(usual_targets=usual).forward(params, batch).losses
            return sums["word"].loss + sums["tag"].loss, sums

        return jax.jit(jax.grad(loss, has_aux=True))(tagbert.task.params)

    expected = results(None)
    monkeypatch.setattr(classifier_loss, "_MOST_LOGITS_AT_ONCE", 1000)
    monkeypatch.setattr(classifier_loss, "_BLOCK_LOGITS", 900)
    compare = partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4)
    jax.tree.map(compare, results(TargetCounts(3, tags)), expected)


@pytest.mark.parametrize(("counts", "expected"), [((1, 9), 1.3), ((0, 0), 0)])
@pytest.mark.parametrize("shape", [(2, 1), (1, 2)], ids=["devices", "microbatches"])
def test_the_loss_is_a_mean_over_all_targets_not_a_mean_of_means(counts, expected, shape):
    def objective(params, batch, key):
        return {"term": LossSums(params["scale"] * batch["loss"] * batch["count"], 0, batch["count"])}

    batch = {"loss": np.reshape([4.0, 1.0], shape), "count": np.reshape(counts, shape)}
    state, outcome = one_step(objective, {"scale": 1.0}, batch, {"term": 2})
    assert 1 - state.params["scale"] == pytest.approx(2 * expected)
    assert outcome.sums["term"].loss == pytest.approx(expected * sum(counts))


def test_weight_decay_spares_every_norm_and_bias():
    model = TagBert(EncoderConfig(50, 8, 2, 2, 16), tags=5, tag_blocks=(1, 2))
    params = jax.tree.map(lambda shape: np.ones(shape.shape), parameter_shapes(model))
    optimizer = adamw(0.1, weight_decay=0.5)
    updates, _ = jax.jit(optimizer.update)(
        jax.tree.map(np.zeros_like, params), optimizer.init(params), params
    )
    for path, update in flatten_dict(updates).items():
        assert np.allclose(update, 0 if path[-1] in ("bias", "scale", "block_weights") else -0.05), path


def test_the_tag_loss_reaches_only_the_blocks_below_its_classifier(corpus):
    task = Pretraining(corpus, NO_DROPOUT).task
    state, _ = one_step(task.objective, task.params, task.batch_at(0), {"word": 0})
    moved = [
        (
            state.params["encoder"][block]["expand"]["kernel"]
            != task.params["encoder"][block]["expand"]["kernel"]
        ).any()
        for block in ("block_0", "block_1")
    ]
    assert moved == [True, False]


def test_the_control_starts_from_the_same_encoder_and_has_no_tag_classifier(corpus):
    models = [Pretraining(corpus, replace(CONFIG, tag_weight=weight)).model for weight in (1, 0)]
    with_tags, control = (initial_params(model, seed=0) for model in models)
    del with_tags["tag_classifier"]
    jax.tree.map(np.testing.assert_array_equal, with_tags, control)


def test_base_is_the_papers_model():
    config = PretrainConfig.load("base")
    assert config == PretrainConfig()
    shapes = parameter_shapes(TagBert(EncoderConfig(), 2884, config.tag_blocks))
    with torch.device("meta"):
        reference = transformers.BertForMaskedLM(
            transformers.BertConfig(vocab_size=30_000, intermediate_size=1536)
        )
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == reference.num_parameters() + 769 * 2884
    assert 79e6 < reference.num_parameters() < 81e6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learning_rat = 1", "did you mean learning_rate"),
        ("layers = 2.5", "layers cannot be 2.5: it must be of type int"),
        ("batch_size = 0", "batch_size must be above 0"),
        ("learning_rate = nan", "must be above 0"),
        ("heads = 5", "not a multiple"),
        ("width =", "line 1"),
    ],
)
def test_a_bad_config_is_refused(text, message, tmp_path):
    (tmp_path / "bad.toml").write_text(text + "\n\n")
    with pytest.raises(ZspError, match=f"bad.toml.*{message}"):
        PretrainConfig.load(tmp_path / "bad.toml")


def test_resuming_with_other_data_vocabulary_or_shape_is_refused(pretrained, corpus, tagged, tmp_path):
    run, _ = pretrained
    with pytest.raises(ZspError, match="model.width was 16 and is now 32"):
        pretrain(corpus, replace(CONFIG, width=32), run)
    prepare([tagged / "test.tsv"], [tagged / "dev.tsv"], tmp_path / "other", PrepareOptions(vocab_size=150))
    with pytest.raises(
        ZspError, match="data.sentences was 300 and is now 40.*vocabulary.size was 200 and is now 150"
    ):
        pretrain(tmp_path / "other", CONFIG, run)


def test_a_dry_run_reports_and_writes_nothing(corpus, pretrained, tmp_path, capsys):
    config = write_config(tmp_path / "config.toml")
    arguments = ["--data", str(corpus), "--config", str(config), "--dry-run", "-o", str(tmp_path / "run")]
    assert main(["pretrain", *arguments]) == 0
    printed = capsys.readouterr().out
    assert f"{sum(leaf.size for leaf in jax.tree.leaves(pretrained[1].params)):,}" in printed
    assert "GB" in printed and "expected duration" in printed and not (tmp_path / "run").exists()


def test_the_export_has_our_logits_in_transformers(pretrained, exported, corpus):
    model, tokenizer = load_masked_lm(exported)
    inputs = tokenizer("Anna [MASK] the old ferry .", return_tensors="pt")
    ids = inputs["input_ids"][0].tolist()
    assert ids == PreparedCorpus(corpus).tokenizer()("Anna [MASK] the old ferry .")["input_ids"]
    assert tokenizer.mask_token_id in ids and tokenizer.unk_token_id not in ids
    ours = our_logits(Pretraining(corpus, CONFIG).model, pretrained[1].params, ids)
    np.testing.assert_allclose(ours["word"], model(**inputs).logits[0].detach(), atol=1e-4)
    assert "20 of 20 steps" in (exported / "README.md").read_text()


def test_exporting_again_updates_the_card_and_keeps_its_edits(pretrained, tmp_path):
    export_run(pretrained[0], tmp_path, step=10)
    card = tmp_path / "README.md"
    licence = "Licence: à moi\n".encode("cp1252")
    card.write_bytes(card.read_bytes() + licence)
    export_run(pretrained[0], tmp_path, step=10)
    export_run(pretrained[0], tmp_path, overwrite=True)
    assert b"20 of 20 steps" in card.read_bytes() and card.read_bytes().endswith(licence)


def test_dev_accuracy_is_the_exported_taggers_with_unk_counted_wrong(pretrained, exported, tagged):
    dev, tagger = list(read_tagged(tagged / "dev.tsv")), Tagger.load(exported)
    predicted = [tag for tags in tagger.tag_all(s.words for s in dev) for tag in tags]
    gold = [tag for sentence in dev for tag in sentence.tags]
    assert set(gold) - set(tagger.tags)
    assert pretrained[1].dev["tag_accuracy"] == pytest.approx(100 * np.mean(np.equal(gold, predicted)))


def test_the_logged_parse_f1_is_that_of_evaluating_the_export(pretrained, exported, corpus, synthetic_trees):
    gold = synthetic_trees / "dev.trees"
    logged = Pretraining(corpus, replace(CONFIG, parse_gold=str(gold))).task.evaluate(pretrained[1].params)
    preset = Preset("vote", (str(exported),), tuple(Member(0, layer, 0, "inflow") for layer in (1, 2)))
    expected = evaluate(read_gold(gold), parser=Parser.load(preset)).sentence_f1
    assert logged["parse_f1"] == pytest.approx(expected, abs=1e-3) and expected > 0


def test_flops_are_those_that_pytorch_counts(corpus):
    tagbert = Pretraining(corpus, replace(CONFIG, batch_size=1))
    settings = transformers.BertConfig.from_dict(
        bert_settings(tagbert.model.config, 0), attn_implementation="eager"
    )
    lengths = tagbert.stream.lengths_at(0)
    with FlopCounterMode(display=False) as counter:
        transformers.BertModel(settings, add_pooling_layer=False)(torch.ones((1, lengths[0]), dtype=int))
    assert 2 * block_flops(tagbert.model.config, lengths) == counter.get_total_flops()
    assert tagbert.work_at(0).flops > 3 * counter.get_total_flops()


def test_the_export_can_be_parsed_with(exported, tmp_path, capsys):
    main(["samples", "-o", str(tmp_path)])
    preset = str(tmp_path / "preset.json")
    assert (
        main(
            [
                "select",
                str(tmp_path / "dev.trees"),
                "--model",
                str(exported),
                "--method",
                "paper",
                "-o",
                preset,
            ]
        )
        == 0
    )
    capsys.readouterr()
    assert main(["parse", "--preset", preset, "--text", "Anna sees Lima", "--format", "jsonl"]) == 0
    assert json.loads(capsys.readouterr().out)["words"] == ["Anna", "sees", "Lima"]


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_a_public_checkpoint_is_continued_with_the_layer_weighter(family, tagged, corpus, tmp_path):
    """At a vanishing rate the export must give the source's own logits, masked-word layer included."""
    source = write_model(family, tmp_path / "source")
    name = str(tmp_path / "source")
    config = replace(
        CONFIG, start_from=name, weighted_blocks=2, steps=2, learning_rate=1e-12, dtype="bfloat16"
    )
    with pytest.raises(ZspError, match="another vocabulary"):
        pretrain(corpus, config, tmp_path / "run")
    prepare([tagged / "test.tsv"], [tagged / "dev.tsv"], tmp_path / "data", PrepareOptions(tokenizer=name))
    trained = pretrain(tmp_path / "data", config, tmp_path / "run")
    assert trained.dev["block_1_share"] + trained.dev["block_2_share"] == pytest.approx(1)
    assert trained.dev[f"block_{trained.dev['favoured_block']:.0f}_share"] >= 0.5
    assert {leaf.dtype for leaf in jax.tree.leaves(trained.params)} == {np.dtype("float32")}
    export_run(tmp_path / "run", tmp_path / "model")
    model, tokenizer = load_masked_lm(tmp_path / "model")
    inputs = tokenizer("The old ferry", return_tensors="pt")
    torch.testing.assert_close(model(**inputs).logits, source(**inputs).logits, atol=1e-4, rtol=0)
    assert Tagger.load(tmp_path / "model").model.blocks == (1, 2)


def test_a_decoder_is_refused_before_any_training(corpus, tmp_path):
    write_model("llama", tmp_path / "source")
    with pytest.raises(ZspError, match="cannot be fine-tuned"):
        pretrain(corpus, replace(CONFIG, start_from=str(tmp_path / "source")), tmp_path / "run")


def test_logs_reach_a_bucket_and_continue_there(bucket):
    run = locate(f"{bucket}/run")
    run.mkdir(parents=True)
    for start, steps in ((0, (1, 2, 3)), (2, (3, 4))):
        log = RunLog(run, start, 4)
        for step in steps:
            log.write(step, {"loss": start, "seconds_per_step": 1})
        log.close()
    assert [(record["step"], record["loss"]) for record in read_metrics(run)] == [
        (1, 0),
        (2, 0),
        (3, 2),
        (4, 2),
    ]
    assert list((run / "tensorboard").iterdir())
