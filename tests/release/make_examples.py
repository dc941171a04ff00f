"""Write a tiny example of each stored format, with the results that the installed release gives for them.

    python tests/release/make_examples.py tests/release/COMMIT

Run it once for each release, with that release installed. The examples are then frozen.
Every path is relative, so that nothing in them names the machine that made them.
"""

import json
import os
import shutil
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

sys.path[:0] = [str(Path(__file__).parents[1]), str(Path(__file__).parent)]

from alpino_examples import TYPABLE, alpino_xml  # noqa: E402
from interface import describe_interface  # noqa: E402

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
"""


def zsp(command):
    assert main(command.split()) == 0, command


def write_inputs():
    zsp("samples -o samples")
    for split, count in (("train", 200), ("dev", 10), ("test", 10)):
        sentences = Path(f"samples/{split}.tsv").read_text().split("\n\n")[:count]
        Path(f"{split}.tsv").write_text("\n\n".join(sentences) + "\n\n")
    shutil.copy("samples/dev.trees", "gold.trees")
    trees = islice(zsp_jax.read_trees("samples/test.trees"), 12)
    Path("text.txt").write_text("".join(" ".join(tree.words) + "\n" for tree in trees))
    shutil.rmtree("samples")


def write_training_formats():
    Path("pretrain.toml").write_text(PRETRAINING)
    zsp("prepare --train train.tsv --dev dev.tsv --vocab-size 200 --tag-coverage 1 --workers 1 -o corpus")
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


def write_parsing_formats():
    for method in ("paper", "vote", "fit"):
        zsp(f"select gold.trees --model model --method {method} -o {method}.json")
        replace(zsp_jax.Preset.load(f"{method}.json"), models=("model",)).save(f"{method}.json")
        zsp(f"parse text.txt --input tokens --preset {method}.json -o expected/{method}.jsonl")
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
    Path("interface.json").write_text(json.dumps(describe_interface(), indent=0, ensure_ascii=False) + "\n")
    write_inputs()
    write_training_formats()
    write_parsing_formats()
    write_proof_net_parser()
    for marker in Path("run").rglob("commit_success.txt"):  # Orbax notes the absolute path here
        marker.write_text(marker.read_text().replace(f"{Path.cwd()}/", ""))
    Path("run/.lock").unlink()
