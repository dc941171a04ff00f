"""Supervised parsing with labels and tags: a small network over a frozen encoder's states and attention.

`network` is the model, `decoding` makes its tree, and `tuning` lists the steps that train it.
"""

from typing import Any

import numpy as np
from jaxtyping import Array

from zsp_jax.errors import ZspError
from zsp_jax.parsing.members import STATES, Ensemble, Features
from zsp_jax.parsing.methods import fit
from zsp_jax.parsing.methods.probe import decoding
from zsp_jax.parsing.methods.probe.examples import probe_inputs
from zsp_jax.parsing.methods.probe.network import Probe
from zsp_jax.parsing.methods.probe.storing import StoredProbe
from zsp_jax.parsing.methods.protocol import Decoder, Parse, Tuned, Tuning
from zsp_jax.parsing.preset import Preset

SCORES = (*fit.SCORES, STATES)


def decoder(preset: Preset, ensemble: Ensemble) -> Decoder:
    config, vocabulary, params = StoredProbe.of(preset)
    probe = Probe(config)

    def decode(weights: Any, length: Array, features: Features) -> Parse:
        fitted, params, scheme = weights
        if sum(states.shape[-1] for states in features.states) != len(params["mix"]["mean"]):
            raise ZspError("the model's hidden states are not as wide as those that the probe was trained on")
        return decoding.parse(
            probe, params, scheme, length, *probe_inputs(ensemble, fitted, length, features)
        )

    fitted = np.array(preset.weights, np.float32), np.float32(preset.bias)
    weights = fitted, params, np.int32(vocabulary.schemes.index(preset.settings["scheme"]))
    return Decoder(
        decode, len(ensemble.heads), weights, decoding.THRESHOLD, vocabulary.labels, vocabulary.tags
    )


def tune(tuning: Tuning) -> Tuned:
    from zsp_jax.parsing.methods.probe import tuning as steps  # parsing does without the training engine

    return steps.tune(tuning)
