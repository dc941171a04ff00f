"""Tune a preset's encoder towards gold trees: python train/tune_encoder.py en-probe twenty.trees"""

import sys

import jax
import optax

from zsp_jax import Parser, read_trees

parser = Parser.load(sys.argv[1])
batch = parser.encode(read_trees(sys.argv[2]))
optimizer = optax.adam(2e-5)


@jax.jit
def step(encoder, state, batch):
    def loss_of(encoder):
        log_odds = parser.apply(parser.params | {"encoder": encoder}, batch).span_scores
        return optax.sigmoid_binary_cross_entropy(log_odds, batch.gold_spans).mean(where=batch.real_spans)

    loss, gradients = jax.value_and_grad(loss_of)(encoder)
    updates, state = optimizer.update(gradients, state)
    return optax.apply_updates(encoder, updates), state, loss


encoder = parser.params["encoder"]
state = optimizer.init(encoder)
for _ in range(10):
    encoder, state, loss = step(encoder, state, batch)
    print(f"loss {loss:.5f}")
