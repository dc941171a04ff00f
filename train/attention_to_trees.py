"""Train an encoder's attention towards gold trees, through the differentiable chart and the public trainer.

    zsp samples -o samples
    python train/attention_to_trees.py samples/dev.trees samples/test.trees --model NAME -o run

One layer's mean head scores the spans. The loss is that of a CRF: minus the log of the probability that a
tree holds every gold phrase. Gold trees need not be binary, so that is a ratio of two partition functions.
"""

import argparse
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from zsp_jax import Encoder, Tree, load_model, read_gold
from zsp_jax.arrays import SPAN_SCORES, cky, log_partition, tree_f1, word_attention
from zsp_jax.training import LossSums, Schedule, Shards, Task, train

SHARPNESS = 10  # cohesion lies between 0 and 1, which is too narrow a range for log-probabilities
MAX_WORDS = 24
SENTENCES_A_DEVICE = 8


class Sentences(NamedTuple):
    """A sentence a row, padded. `gold` and `crosses_gold` are charts."""

    ids: Any
    word_index: Any
    tokens: Any
    length: Any
    gold: Any
    crosses_gold: Any


def as_arrays(trees: Sequence[Tree], tokenizer: Any) -> Sentences:
    encoded = tokenizer([list(tree.words) for tree in trees], is_split_into_words=True)
    tokens = np.array([len(ids) for ids in encoded["input_ids"]])
    lengths = np.array([len(tree.words) for tree in trees])
    ids = np.zeros((len(trees), tokens.max()), np.int32)
    word_index = np.full_like(ids, -1)
    gold = np.zeros((len(trees), lengths.max() + 1, lengths.max() + 1), bool)
    crosses_gold = np.zeros_like(gold)
    for row, tree in enumerate(trees):
        ids[row, : tokens[row]] = encoded["input_ids"][row]
        word_index[row, : tokens[row]] = [-1 if word is None else word for word in encoded.word_ids(row)]
        for start, end in tree.spans:
            gold[row, start, end] = 1 < end - start < lengths[row]
            crosses_gold[row, :start, start + 1 : end] = True
            crosses_gold[row, start + 1 : end, end + 1 :] = True
    return Sentences(ids, word_index, tokens, lengths, gold, crosses_gold)


def span_scores(encoder: Encoder, params: Any, sentence: Sentences) -> jax.Array:
    positions = jnp.arange(len(sentence.ids))
    segments = (positions < sentence.tokens).astype(int)
    output: Any = encoder.apply({"params": params}, sentence.ids[None], positions[None], segments[None])
    mean_head = output.attention[-1].mean(axis=1)
    (attention,) = word_attention(mean_head, sentence.word_index, len(sentence.gold) - 1)
    return SHARPNESS * SPAN_SCORES["cohesion"](attention, sentence.length)


def make_task(model: Any, training: Sentences, dev: Sentences, learning_rate: float) -> Task:
    encoder, shards = Encoder(model.config), Shards.here()

    def loss(params: Any, sentence: Sentences) -> jax.Array:
        chart = span_scores(encoder, params, sentence)
        allowed = jnp.where(sentence.crosses_gold, -jnp.inf, chart)
        return log_partition(chart, sentence.length) - log_partition(allowed, sentence.length)

    def objective(params: Any, batch: Sentences, key: jax.Array) -> dict[str, LossSums]:
        losses = jax.vmap(loss, (None, 0))(params, batch)
        # The gold trees count as right when they hold most of the probability.
        return {"tree": LossSums(losses.sum(), (losses < np.log(2)).sum(), jnp.array(len(losses)))}

    def batch_at(step: int) -> Sentences:
        rows = np.random.default_rng(step).integers(
            len(training.ids), size=(shards.total, SENTENCES_A_DEVICE)
        )
        return shards.local(Sentences(*(array[rows] for array in training)))

    @jax.jit
    def dev_f1(params: Any, dev: Sentences) -> jax.Array:
        def f1(sentence: Sentences) -> jax.Array:
            tree, _ = cky(span_scores(encoder, params, sentence), sentence.length)
            return tree_f1(tree, sentence.gold, sentence.length)

        return jax.vmap(f1)(dev).mean()

    print(f"before training: dev F1 {dev_f1(model.params, dev):.1f}")
    return Task(
        objective,
        model.params,
        optax.adam(learning_rate),
        batch_at,
        identity={"model": str(model.folder), "layers": model.config.layers, "trees": len(training.ids)},
        is_frozen=lambda path: path.startswith("embeddings"),
        evaluate=lambda params: {"f1": float(dev_f1(params, dev))},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("training")
    parser.add_argument("dev")
    parser.add_argument("--model", required=True)
    parser.add_argument("--layer", type=int, default=2)
    parser.add_argument("--steps", type=int, default=40)
    parser.add_argument("--learning-rate", type=float, default=1e-4)
    parser.add_argument("-o", "--output", required=True, help="a folder for logs and checkpoints")
    args = parser.parse_args()

    model, splits = load_model(args.model, args.layer), []
    for path in (args.training, args.dev):
        gold = read_gold(path, max_words=MAX_WORDS)
        print(gold.describe())
        splits.append(as_arrays([sentence.tree for sentence in gold.sentences], model.tokenizer))
    training, dev = splits
    trained = train(make_task(model, training, dev, args.learning_rate), Schedule(args.steps), args.output)
    print(f"after {trained.step} steps: dev F1 {trained.dev['f1']:.1f}")


if __name__ == "__main__":
    main()
