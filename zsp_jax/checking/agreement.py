"""Compare what each device computes with what the CPU does.

The devices take the product's fast path: packed rows, blocked attention, `pmap`. The CPU takes the plain one:
a row for each sentence, dense attention, `jax.grad`. So the comparison means something on a CPU alone, too.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array

from zsp_jax.checking.random_models import (
    random_encoder,
    random_parser,
    tagbert,
    training_batch,
    training_task,
)
from zsp_jax.checking.results import Comparison
from zsp_jax.checking.workload import Workload, made_up_sentences, made_up_tokens
from zsp_jax.errors import ZspError
from zsp_jax.models.attention import Visibility, attend
from zsp_jax.models.config import DTYPES, AttentionKernel, DType
from zsp_jax.models.encoder import Encoder
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.models.layers import Dropout
from zsp_jax.models.local_devices import local_mesh
from zsp_jax.tokens.rows import Packed, Rows, RowShape, pack
from zsp_jax.tokens.tokenized import TokenizedSentences
from zsp_jax.training.optimizer import adamw
from zsp_jax.training.stepping import Stepper, initial_state, to_devices
from zsp_jax.training.task import Schedule
from zsp_jax.trees.tree import Tree

# The first is below the rounding of a product in TF32, which has ten bits of mantissa.
TOLERANCES = {"float32": 1e-4, "bfloat16": 0.1}
TREE_TOLERANCE = 0.03  # the share of brackets that near-ties may flip

_COMPARED_LAYERS = 2
_LOCAL_REACH = 64  # ModernBERT's


def compare_attention(workload: Workload) -> list[Comparison]:
    """Compare an encoder's attention weights over sentences, and attention over one long row of documents."""
    return _compare_encoder(workload) + _compare_long_row(workload)


def compare_trees(workload: Workload) -> list[Comparison]:
    """Compare each preset's trees, with their labels if they have any."""
    sentences = made_up_sentences(workload.compared_sentences)
    comparisons = []
    for name in workload.presets:
        parser = random_parser(workload, name, "float32")
        expected = parser.decode(sentences, _on_cpu(parser.apply, parser.params, parser.encode(sentences)))
        found = _on_each_device(parser.apply, parser.params, parser.encode(sentences, shards=1))
        for device, outputs in enumerate(found):
            difference = _share_of_other_brackets(parser.decode(sentences, outputs), expected)
            comparisons.append(Comparison(f"trees of {name}", "float32", device, difference, TREE_TOLERANCE))
    return comparisons


def compare_training(workload: Workload) -> list[Comparison]:
    """Compare the change that one step of tagBERT makes to its weights."""
    config = replace(workload.training_config, layers=_COMPARED_LAYERS, dropout=0.0, attention_dropout=0.0)
    sentences = made_up_tokens(workload.compared_sentences)
    plain = tagbert(config, 1, "float32").clone(scan=False)

    def loss(params: Params, batch: Any) -> Array:
        terms = plain.forward(params, batch).losses.values()
        return jnp.array([term.loss / term.count for term in terms]).sum()

    # With these settings Adam's first step is g / (|g| + 1), which does not magnify a tiny gradient's noise.
    optimizer = adamw(1.0, epsilon=1.0)
    tasks = {
        dtype: training_task(tagbert(config, 1, dtype), training_batch(sentences), optimizer)
        for dtype in DTYPES
    }
    before = tasks["float32"].params
    gradient = _on_cpu(jax.grad(loss), before, training_batch(sentences, _a_row_each(sentences)))
    expected = jax.tree.map(lambda slope: -slope / (np.abs(slope) + 1), gradient)

    comparisons = []
    for dtype, task in tasks.items():
        stepper, (state, frozen) = Stepper(task), initial_state(task, seed=0)
        (call,) = stepper.calls(Schedule(steps=1), start=0)
        with jax.default_matmul_precision("float32"):
            state, _ = stepper.program(to_devices(task, state), frozen, *stepper.arguments(call))
        changes = [jax.tree.map(np.subtract, after, before) for after in _by_device(state.params)]
        comparisons += _compared("a training step", dtype, changes, expected)
    return comparisons


def _compare_encoder(workload: Workload) -> list[Comparison]:
    config = replace(workload.parsing_config, layers=_COMPARED_LAYERS)
    params, sentences = random_encoder(config), made_up_tokens(workload.compared_sentences)
    apart = pack(sentences, _a_row_each(sentences))
    packed = pack(sentences, RowShape.plan([sentences.lengths], 1, 128, 128))

    def last_attention(dtype: DType) -> Callable[[Params, Rows], Array]:
        def run(params: Params, rows: Rows) -> Array:
            output: Any = Encoder(config, jnp.dtype(dtype)).apply({"params": params}, *(x[0] for x in rows))
            return output.attention[-1]

        return run

    expected = _by_sentence(_on_cpu(last_attention("float32"), params, apart.rows), apart, sentences)
    comparisons = []
    for dtype in DTYPES:
        found = _on_each_device(last_attention(dtype), params, packed.rows)
        weights = [_by_sentence(attention, packed, sentences) for attention in found]
        comparisons += _compared("attention weights", dtype, weights, expected)
    return comparisons


def _compare_long_row(workload: Workload) -> list[Comparison]:
    """Both a global and a local layer's output and gradients, by the kernel that pretraining uses here."""
    tokens, rng = workload.long_row_tokens, np.random.default_rng(0)
    shape = (1, workload.heads, tokens, workload.width // workload.heads)
    queries_keys_values = rng.standard_normal((3, *shape), np.float32)
    segments = np.digitize(np.arange(tokens), [tokens // 7, tokens // 2]).astype(np.int32)[None] + 1

    def with_gradients(kernel: AttentionKernel, dtype: DType) -> Callable[[Array], Any]:
        def mix(inputs: Array) -> list[Array]:
            query, key, value = inputs.astype(dtype)
            layers = Visibility(), Visibility(reach=_LOCAL_REACH)
            return [
                attend(query, key, value, jnp.asarray(segments), seen, Dropout(0), kernel)[0]
                for seen in layers
            ]

        def run(inputs: Array) -> Any:
            mixed, backward = jax.vjp(mix, inputs)
            return mixed, backward(mixed)

        return run

    kernel: AttentionKernel = "splash" if jax.default_backend() == "tpu" else "blocked"
    expected = _on_cpu(with_gradients("dense", "float32"), queries_keys_values)
    # Splash attention is only used in training, whose products on a TPU are in bfloat16.
    dtypes: Sequence[DType] = ["bfloat16"] if kernel == "splash" else DTYPES
    comparisons = []
    for dtype in dtypes:
        found = _on_each_device(with_gradients(kernel, dtype), queries_keys_values)
        comparisons += _compared(f"{kernel} attention", dtype, found, expected)
    return comparisons


def _a_row_each(sentences: TokenizedSentences) -> RowShape:
    return RowShape(shards=1, rows=len(sentences), tokens=int(sentences.lengths.max()))


def _by_sentence(attention: np.ndarray, packed: Packed, sentences: TokenizedSentences) -> list[np.ndarray]:
    """Cut each sentence's [heads, tokens, tokens] out of its row."""
    rows, starts = np.divmod(packed.places[sentences.starts], attention.shape[-1])
    ends = starts + sentences.lengths
    return [
        attention[row, :, start:end, start:end] for row, start, end in zip(rows, starts, ends, strict=True)
    ]


def _on_cpu(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        cpu = jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        raise ZspError("JAX has no CPU to compare with; add cpu to JAX_PLATFORMS, or unset it") from None
    with jax.default_device(cpu):
        return jax.device_get(jax.jit(function)(*jax.device_put(jax.device_get(arguments), cpu)))


def _on_each_device(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    """Each of this host's devices computes the whole result for itself, in one program."""
    mesh, whole = local_mesh(), PartitionSpec()

    def stacked(*arguments: Any) -> Any:
        return jax.tree.map(lambda array: array[None], function(*arguments))

    by_device = PartitionSpec(mesh.axis_names)
    program = jax.jit(jax.shard_map(stacked, mesh=mesh, in_specs=whole, out_specs=by_device, check_vma=False))
    with jax.default_matmul_precision("float32"):
        return _by_device(program(*jax.device_put(jax.device_get(arguments), NamedSharding(mesh, whole))))


def _by_device(stacked: Any) -> list[Any]:
    """From arrays with a first axis of devices to each local device's own NumPy arrays."""

    def of(device: int) -> Any:
        return jax.tree.map(lambda x: np.asarray(x.addressable_data(device)).reshape(x.shape[1:]), stacked)

    return [of(device) for device in range(jax.local_device_count())]


def _compared(name: str, dtype: str, by_device: Sequence[Any], expected: Any) -> list[Comparison]:
    """The difference is the norm of the error over that of the expected result."""

    def flat(arrays: Any) -> np.ndarray:
        return np.concatenate([np.asarray(array, np.float32).ravel() for array in jax.tree.leaves(arrays)])

    reference = flat(expected)
    differences = [np.linalg.norm(flat(found) - reference) / np.linalg.norm(reference) for found in by_device]
    return [
        Comparison(name, dtype, device, float(difference), TOLERANCES[dtype])
        for device, difference in enumerate(differences)
    ]


def _share_of_other_brackets(found: Sequence[Tree], expected: Sequence[Tree]) -> float:
    def brackets(trees: Sequence[Tree]) -> set[Any]:
        return {
            (number, span, tree.labels[index] if tree.labels else None)
            for number, tree in enumerate(trees)
            for index, span in enumerate(tree.spans)
        }

    ours, theirs = brackets(found), brackets(expected)
    return len(ours ^ theirs) / (len(ours) + len(theirs))
