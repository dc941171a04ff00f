"""Write a tiny example of each stored format, with the results that the installed release gives for them.

    python tests/release/make_examples.py tests/release/COMMIT

Run it once for each release, with that release installed, after adding the formats that are new in it.
It last ran with ba5feb3. The examples are then frozen.
Every path is relative, so that nothing in them names the machine that made them.
"""

import os
import shutil
import sys
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from unittest import mock

import nltk

sys.path.insert(0, str(Path(__file__).parents[1]))

from alpino_examples import TYPABLE, alpino_xml  # noqa: E402

import zsp_jax  # noqa: E402
from zsp_jax.cli.main import main  # noqa: E402

PRETRAINING = """\
width = 8
layers = 2
heads = 2
feed_forward = 16
max_tokens = 100
dropout = 0.0
attention_dropout = 0.0
tag_block = 1
batch_size = 16
steps = 20
warmup_steps = 2
learning_rate = 0.02
log_every = 1
checkpoint_every = 10
"""
PROOF_NETS = """\
extends = "quick"
epochs = 200
evaluate_every = 200
warmup_epochs = 5
learning_rate = 0.02
[network]
width = 16
heads = 2
cross_width = 16
feed_forward = 16
link_width = 8
decoder_layers = 1
linker_layers = 1
context_layers = 1
context_width = 8
"""


def zsp(command):
    assert main(command.split()) == 0, command


def write_inputs():
    zsp("samples -o samples")
    for split, count in (("train", 200), ("dev", 10), ("test", 10)):
        sentences = Path(f"samples/{split}.tsv").read_text().split("\n\n")[:count]
        Path(f"{split}.tsv").write_text("\n\n".join(sentences) + "\n\n")
    shutil.copy("samples/dev.trees", "gold.trees")
    shutil.copy("samples/test.trees", "dev.trees")
    trees = islice(zsp_jax.read_trees("samples/test.trees"), 12)
    Path("text.txt").write_text("".join(" ".join(tree.words) + "\n" for tree in trees))
    shutil.rmtree("samples")


def as_dependency_yields(phrase):
    """Drop verb phrases and label the others with a word's tag, as trees from CoNLL-U are."""
    if isinstance(phrase[0], str):
        return [phrase]
    children = [node for child in phrase for node in as_dependency_yields(child)]
    if phrase.label() == "VP" or len(children) == 1:
        return children
    words = [child for child in children if isinstance(child[0], str)]
    return [nltk.Tree((words or children)[0].label(), children)]


def write_training_formats():
    Path("pretrain.toml").write_text(PRETRAINING)
    zsp(
        "prepare --train train.tsv --untagged text.txt --input tokens --dev dev.tsv "
        "--vocab-size 200 --tag-coverage 1 --workers 1 -o corpus"
    )
    zsp("pretrain --data corpus --config pretrain.toml -o run")
    zsp("export run -o model")
    shutil.copy("run/metrics.jsonl", "expected/metrics.jsonl")
    # What a kill before the last checkpoint leaves. TensorBoard's files are named after the host.
    shutil.rmtree("run/checkpoints/20")
    shutil.rmtree("run/tensorboard")
    zsp(
        "finetune --model model --task pos --tag-column 2 --epochs 8 --learning-rate 0.02 "
        "--train train.tsv --dev dev.tsv --test test.tsv -o tagger"
    )
    shutil.rmtree("tagger/runs")
    Path("train.tsv").unlink()
    for model in ("model", "tagger"):
        zsp(f"tag text.txt --input tokens --model {model} -o expected/{model}.tsv")


def write_preset(name, arguments, **changes):
    zsp(f"select {arguments} --model model --no-controls -o {name}.json")
    replace(zsp_jax.Preset.load(f"{name}.json"), models=("model",), **changes).save(f"{name}.json")
    zsp(f"parse text.txt --input tokens --preset {name}.json -o expected/{name}.jsonl")


def write_probe():
    """A labelled parser that knows both schemes, with a network of a few kilobytes."""
    from zsp_jax.parsing.methods.probe import training, tuning

    trees = map(nltk.Tree.fromstring, Path("gold.trees").read_text().splitlines())
    yields = [as_dependency_yields(tree)[0].pformat(margin=10_000) for tree in trees]
    Path("yields.trees").write_text("\n".join(yields) + "\n")
    with mock.patch.multiple(
        tuning,
        new_probe=partial(tuning.new_probe, width=16),
        ProbeConfig=partial(tuning.ProbeConfig, span_width=16),
        FROM_NOTHING=training.Recipe(min_steps=400, learning_rate=0.01),
    ):
        write_preset("probe", "gold.trees yields.trees --method probe --score cohesion --dev dev.trees")
    options = "--preset probe.json --scheme dependency"
    zsp(f"parse text.txt --input tokens {options} -o expected/probe-dependency.jsonl")
    Path("yields.trees").unlink()
    Path("dev.trees").unlink()


def write_parsing_formats():
    write_preset("fit", "gold.trees --method fit --score cohesion --score first-last")
    write_preset("pinned", "gold.trees --method vote --score cohesion", revisions={"model": "0123abcd" * 5})
    write_preset("taught", "text.txt --input tokens --teacher fit.json --method fit --score root-inflow")
    write_probe()
    zsp("evaluate gold.trees --preset fit.json --json -o evaluation.json --per-sentence evaluation.jsonl")

    parse_all = zsp_jax.Parser.parse_all

    def interrupted(parser, sentences):
        yield from islice(parse_all(parser, sentences), 5)
        raise KeyboardInterrupt

    zsp_jax.Parser.parse_all = interrupted
    assert main("parse text.txt --input tokens --preset fit.json -o unfinished.jsonl".split()) == 130  # noqa: SIM905
    zsp_jax.Parser.parse_all = parse_all


def write_proof_net_parser():
    for name, mark in (("nets", ""), ("dev", "a")):
        sentences = [brackets.replace(":0:", f":0:{mark}") for brackets in TYPABLE]
        Path(f"{name}.xml").write_text("".join(map(alpino_xml, sentences)))
        zsp(f"extract {name}.xml --workers 1 -o {name}.jsonl")
    Path("nets.toml").write_text(PROOF_NETS)
    zsp("proofnet train nets.jsonl --dev dev.jsonl --model model --config nets.toml -o nets_run")
    Path("proofnet").mkdir()
    shutil.copy("nets_run/parser.safetensors", "proofnet")
    description = Path("nets_run/parser.json").read_text().replace(str(Path("model").resolve()), "model")
    Path("proofnet/parser.json").write_text(description)
    zsp("proofnet parse nets.jsonl --model proofnet -o expected/proofnet.jsonl")
    shutil.rmtree("nets_run")
    for name in ("nets.xml", "dev.xml", "dev.jsonl", "nets.toml"):
        Path(name).unlink()


if __name__ == "__main__":
    Path(sys.argv[1], "expected").mkdir(parents=True)
    os.chdir(sys.argv[1])
    write_inputs()
    write_training_formats()
    write_parsing_formats()
    write_proof_net_parser()
    for marker in Path("run").rglob("commit_success.txt"):  # Orbax notes the absolute path here
        marker.write_text(marker.read_text().replace(f"{Path.cwd()}/", ""))
