"""Training against PyTorch and against the matrix-product floor, side by side in one run.

    python eval/benchmark_training.py --aethel DIR --lassy-ud DIR [--parts base finetune ...]

Needs the dev extra, and an otherwise idle machine. Both sides run where JAX does: on one GPU if it finds
one, and JAX_PLATFORMS=cpu keeps them on the CPU. Both sides do equal work: the same model, losses, dropout,
precision, clipping and optimiser, with logits only at the targets, on batches made beforehand.
Every time is the best of `--repeats` warm runs.
"""

# ruff: noqa: E402
import argparse
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from zsp_jax.cli.options.runtime import keep_freed_memory, use_compilation_cache

keep_freed_memory()  # before any thread starts; PyTorch, in the same process, gains from it too
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX must leave PyTorch some of a GPU

import jax
import numpy as np
import torch
import transformers
from tagging_table import split_files

from zsp_jax.models.config import EncoderConfig
from zsp_jax.models.encoder import Encoder
from zsp_jax.models.huggingface.loading import load_model
from zsp_jax.pretraining.config import PretrainConfig
from zsp_jax.pretraining.corpus.preparation import PrepareOptions, prepare
from zsp_jax.pretraining.dry_run import memory_bytes
from zsp_jax.pretraining.run import Pretraining
from zsp_jax.pretraining.stream import TagBertBatch
from zsp_jax.tagging.finetuning import FinetuneConfig, finetuning_task
from zsp_jax.tagging.splits import read_splits
from zsp_jax.tokens.rows import Rows, Targets
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences, encode
from zsp_jax.training import Schedule, Shards, Task, Work, devices
from zsp_jax.training.hardware import describe_devices, peak_flops
from zsp_jax.training.stepping import Stepper, initial_state, lower_step

# config: (tokens, tags) in its vocabularies
VOCABULARIES = {"small": (8000, 1000), "base": (30_000, 2883), "modern-base": (50_368, 2883)}
MEGABATCH = 50  # batches that are sorted together, as in transformers' group_by_length
IGNORED = -100
LONG_ROW, LONGEST_ROW = 1024, 8192  # in tokens
MBERT = "google-bert/bert-base-multilingual-cased"


class Job(NamedTuple):
    run: Callable[[], Any]
    tokens: int  # real ones, in one run


def torch_device() -> str:
    return "cuda" if jax.default_backend() == "gpu" else "cpu"


class PyTorchTagBert(torch.nn.Module):
    """The masked language model of transformers, with the supertag loss and logits only at the targets."""

    def __init__(self, tagbert: Pretraining) -> None:
        super().__init__()
        self.tag_block, self.clip_norm = tagbert.config.tag_block, tagbert.config.clip_norm
        settings = transformers.AutoConfig.for_model(**tagbert.model_settings)
        self.model: Any = transformers.AutoModelForMaskedLM.from_config(settings)
        self.tags = torch.nn.Linear(settings.hidden_size, tagbert.model.tags)
        self.is_modern = settings.model_type == "modernbert"
        if self.is_modern:  # its config has no setting for this dropout alone
            for block in self.model.model.layers:
                block.attn.out_drop = torch.nn.Dropout(tagbert.config.dropout)

    def forward(self, input_ids: Any, attention_mask: Any, labels: Any, tags: Any) -> Any:
        output = self.model.base_model(input_ids, attention_mask=attention_mask, output_hidden_states=True)
        masked, tagged = (
            output.last_hidden_state[labels >= 0],
            output.hidden_states[self.tag_block][tags >= 0],
        )
        if self.is_modern:
            logits = self.model.decoder(self.model.head(masked))
            tagged = torch.nn.functional.layer_norm(tagged, tagged.shape[-1:])
        else:
            logits = self.model.cls(masked)
        loss = torch.nn.functional.cross_entropy
        return SimpleNamespace(
            loss=loss(logits, labels[labels >= 0]) + loss(self.tags(tagged), tags[tags >= 0])
        )


def our_job(task: Task, steps: int, steps_per_call: int = 1) -> Job:
    state, frozen = devices.replicate(initial_state(task, seed=0))
    stepper = Stepper(task, steps_per_call)
    calls = list(stepper.calls(Schedule(steps), start=0))

    def run() -> None:
        nonlocal state
        for call in calls:
            state, outcome = stepper.program(state, frozen, *stepper.arguments(call))
        jax.block_until_ready(outcome)

    return Job(run, int(sum(call.work.tokens for call in calls)))


def typical_batches(
    sentences: TokenizedSentences, size: int, count: int, grouped: bool
) -> list[TokenizedSentences]:
    """A few batches that stand for an epoch: from each band of padded sizes, the one nearest its mean."""
    order = np.resize(np.random.default_rng(0).permutation(len(sentences)), MEGABATCH * size)
    if grouped:
        order = order[np.argsort(sentences.lengths[order], kind="stable")]
    batches = sorted(map(sentences.take, order.reshape(-1, size)), key=lambda batch: batch.lengths.max())
    sizes = np.array([(len(batch.ids), size * batch.lengths.max()) for batch in batches])  # real, padded
    bands = np.array_split(np.arange(len(batches)), count)
    return [batches[band[abs(sizes[band] / sizes[band].mean(0) - 1).sum(1).argmin()]] for band in bands]


def padded(batch: TokenizedSentences, **labels: np.ndarray) -> dict[str, Any]:
    """Pad a batch to its longest sentence, with a column for each of `labels`. Negative ones are ignored."""
    real = np.arange(batch.lengths.max()) < batch.lengths[:, None]
    arrays = {"input_ids": np.zeros(real.shape, int), "attention_mask": real.astype(int)}
    arrays["input_ids"][real] = batch.ids
    for name, values in labels.items():
        arrays[name] = np.full(real.shape, IGNORED)
        arrays[name][real] = np.where(values < 0, IGNORED, values)
    return {name: torch.from_numpy(array).to(torch_device()) for name, array in arrays.items()}


def pytorch_job(model: Any, optimizer: Any, inputs: list[dict[str, Any]], dtype: str) -> Job:
    """A plain loop."""

    def run() -> None:
        for batch in inputs:
            with torch.autocast(torch_device(), torch.bfloat16, enabled=dtype == "bfloat16"):
                loss = model.train()(**batch).loss
            loss.backward()
            if getattr(model, "clip_norm", 0):
                torch.nn.utils.clip_grad_norm_(model.parameters(), model.clip_norm, foreach=True)
            optimizer.step()
            optimizer.zero_grad()
        if torch_device() == "cuda":
            torch.cuda.synchronize()

    return Job(run, sum(int(batch["attention_mask"].sum()) for batch in inputs))


def compare(
    title: str, jobs: dict[str, Job], args: argparse.Namespace, rounds_factor: int = 1
) -> dict[str, np.ndarray]:
    """Print and return real tokens a second in each round. The jobs take turns; round one only warms up."""

    clock = time.process_time if args.processor_time else time.perf_counter

    def rate(job: Job) -> float:
        start = clock()
        job.run()
        return job.tokens / (clock() - start)

    rounds = np.array([[rate(job) for job in jobs.values()] for _ in range(rounds_factor * args.repeats + 1)])
    rates = dict(zip(jobs, rounds[1:].T, strict=True))
    print(title)
    for name, found in rates.items():
        ratio = f"; zsp is {rates['zsp'].max() / found.max():.2f} times this" if "PyTorch" in name else ""
        print(f"  {name:<28}{found.max():8,.0f} real tokens/s (worst {found.min():,.0f}){ratio}", flush=True)
    return rates


def pretraining(name: str, corpus: Path, args: argparse.Namespace, **changes: Any) -> Pretraining:
    settings = {"batch_size": args.batch_size, "dtype": args.dtype, "warmup_steps": 0}
    if args.layers:
        settings |= {
            "layers": args.layers,
            "tag_block": min(args.layers, PretrainConfig.load(name).tag_block),
        }
    settings |= changes
    return Pretraining(corpus, PretrainConfig.load(name).updated(settings))


def flops_per_token(tagbert: Pretraining) -> float:
    work = tagbert.work_at(0)
    return work.flops / work.tokens


def benchmark_pretraining(name: str, corpus: Path, args: argparse.Namespace) -> None:
    tagbert, steps = pretraining(name, corpus, args), args.steps or (6 if name == "small" else 2)
    model, optimizer = pytorch_tagbert(tagbert)
    jobs = {"zsp": our_job(tagbert.task, steps)}
    sentences = tagbert.corpus.read("train")
    for order in args.pytorch:
        batches = typical_batches(sentences, args.batch_size, steps, grouped=order == "grouped")
        inputs = [masked_inputs(tagbert, batch) for batch in batches]
        jobs[f"PyTorch, {order}"] = pytorch_job(model, optimizer, inputs, args.dtype)
    parameters = sum(leaf.size for leaf in jax.tree.leaves(tagbert.task.params))
    title = f"Pretraining {name}: {parameters:,} parameters, batches of {args.batch_size}, {args.dtype}"
    rates = compare(title, jobs, args)
    mfu = rates["zsp"].max() * flops_per_token(tagbert) / peak_flops()
    print(f"  zsp's MFU: {mfu:.1%} of {peak_flops() / 1e9:,.0f} GFLOP/s")


def pytorch_tagbert(tagbert: Pretraining) -> tuple[PyTorchTagBert, Any]:
    model = PyTorchTagBert(tagbert).to(torch_device())
    return model, torch.optim.AdamW(model.parameters(), 1e-5, fused=True)


def masked_inputs(tagbert: Pretraining, batch: TokenizedSentences) -> dict[str, Any]:
    masked = tagbert.stream.masker.mask(batch, np.random.default_rng(0))
    labels = np.where(masked.chosen, batch.ids, NO_LABEL)
    tags = np.where(batch.labels > 0, batch.labels, NO_LABEL)  # 0 is UNK
    return padded(replace(batch, ids=masked.ids), labels=labels, tags=tags)


def one_document(tagbert: Pretraining, tokens: int) -> tuple[Task, dict[str, Any]]:
    """A task whose every batch is one full row of the corpus's tokens, and the same row for PyTorch."""
    text = tagbert.corpus.read("dev")
    inputs = masked_inputs(
        tagbert, TokenizedSentences(text.ids[:tokens], text.labels[:tokens], np.array([tokens]))
    )
    ids, words, tags = (
        inputs[name].cpu().numpy().astype(np.int32) for name in ("input_ids", "labels", "tags")
    )
    targets = (Targets(np.flatnonzero(labels >= 0), labels[labels >= 0]) for labels in (words, tags))
    batch = TagBertBatch(Rows(ids, np.arange(tokens)[None], np.ones_like(ids)), *targets)
    batch = jax.tree.map(lambda array: array[None, None].astype(np.int32), batch)
    tagbert.model = tagbert.model.clone(usual_targets=None)  # this row has no spare slots
    return replace(tagbert.task, batch_at=lambda _: batch, work_at=lambda _: Work(tokens, 0)), inputs


def benchmark_long_row(corpus: Path, args: argparse.Namespace) -> None:
    tagbert = pretraining("modern-base", corpus, args)
    task, inputs = one_document(tagbert, LONG_ROW)
    jobs = {"zsp": our_job(task, 1), "PyTorch": pytorch_job(*pytorch_tagbert(tagbert), [inputs], args.dtype)}
    compare(f"Pretraining modern-base on one document of {LONG_ROW:,} tokens, {args.dtype}", jobs, args)


def benchmark_memory(corpus: Path, args: argparse.Namespace) -> None:
    """The compiler's count, with weights and optimiser. Nothing runs."""
    print(f"A step of three blocks of modern-base on one row of {LONGEST_ROW:,} tokens")
    for changes in ({"dtype": "bfloat16"}, {"dtype": "float32"}, {"dtype": "float32", "attention": "dense"}):
        task, _ = one_document(
            pretraining("modern-base", corpus, args, layers=3, tag_block=2, **changes), LONGEST_ROW
        )
        size = memory_bytes(lower_step(task, jax.devices()[:1]).compile())
        print(f"  {size / 1e9:.2f} GB with {changes}", flush=True)


def benchmark_options(corpus: Path, args: argparse.Namespace) -> None:
    """The first round includes compiling, so point JAX_COMPILATION_CACHE_DIR at an empty folder."""
    for changes in ({"blocks": "unroll"}, {"blocks": "scan"}, {"blocks": "scan", "remat": True}):
        tagbert = pretraining("base", corpus, args, **changes)
        job, start = our_job(tagbert.task, args.steps or 2), time.perf_counter()
        job.run()
        title = f"base with {changes}: the first round took {time.perf_counter() - start:.0f} s"
        rate = compare(title, {"zsp": job}, args)["zsp"].max()
        print(f"  MFU: {rate * flops_per_token(tagbert) / peak_flops():.1%}")


def benchmark_tag_loss(corpus: Path, args: argparse.Namespace) -> None:
    """The difference is smaller than a machine's moods, so this takes many short turns."""
    runs = {
        "with": pretraining("base", corpus, args),
        "without": pretraining("base", corpus, args, tag_weight=0),
    }
    jobs = {name: our_job(run.task, 1) for name, run in runs.items()}
    rates = compare("The tag loss in base", jobs, args, rounds_factor=4)
    low, median, high = np.percentile(rates["without"] / rates["with"] - 1, [25, 50, 75])
    products = flops_per_token(runs["with"]) / flops_per_token(runs["without"]) - 1
    timed = f"{median:.1%} in time (median; quartiles {low:.1%} and {high:.1%})"
    print(f"  it adds {timed} and {products:.1%} in products")


def benchmark_kept() -> None:
    """What `jax.vjp` keeps, read off without running anything."""
    rows = np.ones((3, 64, 128), np.int32)

    def kept_bytes(layers: int, remat: bool) -> int:
        encoder = Encoder(EncoderConfig(layers=layers), "bfloat16", remat=remat)

        def encode(params: Any) -> Any:
            output: Any = encoder.apply(params, *rows, train=True, rngs={"dropout": jax.random.key(0)})
            return output.hidden[-1]

        params = jax.eval_shape(encoder.init, jax.random.key(0), *rows)
        kept = jax.eval_shape(lambda params: jax.vjp(encode, params)[1], params)
        return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(kept))

    for remat in (False, True):
        size = (kept_bytes(2, remat) - kept_bytes(1, remat)) / rows[0].size
        print(f"Kept for the backward pass, with remat={remat}: {size / 1e3:.1f} kB a token and block")


def benchmark_finetuning(args: argparse.Namespace) -> None:
    train, dev, test = split_files(args.lassy_ud)
    source, splits = load_model(args.model), read_splits("pos", train, dev, test)
    config = FinetuneConfig("pos", dtype=args.dtype)
    task, _, tagger = finetuning_task(source, splits, config, seed=0)
    labels = [[tagger.tags.index(tag) for tag in sentence.tags] for sentence in splits.train]
    sentences = encode(source.splitter, [s.words for s in splits.train], labels, tagger.max_tokens)
    model = transformers.AutoModelForTokenClassification.from_pretrained(
        source.folder, num_labels=len(tagger.tags)
    ).to(torch_device())
    optimizer = torch.optim.Adam(model.parameters(), config.learning_rate, fused=True)
    batches = typical_batches(sentences, config.batch_size, 2, grouped=False)
    inputs = [padded(batch, labels=batch.labels) for batch in batches]
    jobs = {"zsp": our_job(task, 2), "PyTorch, shuffled": pytorch_job(model, optimizer, inputs, args.dtype)}
    compare(f"Fine-tuning all of {args.model}: batches of 32, {args.dtype}", jobs, args)


def benchmark_input(corpus: Path) -> None:
    """Processor time over all threads, so the figure is that of one core."""
    for batch_size, shards in ((256, Shards()), (8192, Shards(4, 0, 4)), (8192, Shards(16, 0, 4))):
        config = replace(PretrainConfig(), batch_size=batch_size, steps=256, warmup_steps=0)
        tagbert = Pretraining(corpus, config, shards=shards, platform="tpu")
        start = time.process_time()
        for step in range(config.steps):
            tagbert.stream.batch_at(step)
            tagbert.work_at(step)
        milliseconds = 1e3 * (time.process_time() - start) / config.steps
        print(
            f"One host's input, for {batch_size:,} sentences on {shards.hosts} host(s): {milliseconds:.1f} ms"
        )


def main() -> None:
    parts = [*VOCABULARIES, "long-row", "memory", "options", "tag-loss", "kept", "finetune", "input"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--aethel", type=Path, metavar="DIR", help="unless --corpora has them already")
    parser.add_argument("--lassy-ud", type=Path, metavar="DIR", help="for fine-tuning")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--model", default=MBERT, help="for fine-tuning")
    parser.add_argument("--batch-size", type=int, default=64, help="for pretraining")
    parser.add_argument(
        "--layers", type=int, help="fewer than the config's, for a machine with little memory"
    )
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--steps", type=int, help="in a round (default: 6 for small, otherwise 2)")
    orders = ["shuffled", "grouped"]
    parser.add_argument("--pytorch", nargs="+", choices=orders, default=orders, help="PyTorch's batches")
    parser.add_argument("--processor-time", action="store_true", help="not the clock's, on a busy machine")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--corpora", type=Path, metavar="DIR", help="keep the prepared corpora here")
    args = parser.parse_args()
    if "finetune" in args.parts and not args.lassy_ud:
        parser.error("fine-tuning needs --lassy-ud")
    if not args.aethel and not args.corpora:
        parser.error("give --aethel")
    use_compilation_cache()
    print(f"On {describe_devices()}, with JAX {jax.__version__} and PyTorch {torch.__version__}")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    with tempfile.TemporaryDirectory() as scratch:

        @cache
        def corpus(name: str) -> Path:
            folder, (tokens, tags) = (args.corpora or Path(scratch)) / name, VOCABULARIES[name]
            if not folder.exists():
                train, dev, _ = split_files(args.aethel)
                prepare([train], [dev], folder, PrepareOptions(vocab_size=tokens, tag_count=tags))
            return folder

        for part in args.parts:
            if part in VOCABULARIES:
                benchmark_pretraining(part, corpus(part), args)
            elif part == "long-row":
                benchmark_long_row(corpus("modern-base"), args)
            elif part == "memory":
                benchmark_memory(corpus("modern-base"), args)
            elif part == "options":
                benchmark_options(corpus("base"), args)
            elif part == "kept":
                benchmark_kept()
            elif part == "tag-loss":
                benchmark_tag_loss(corpus("base"), args)
            elif part == "finetune":
                benchmark_finetuning(args)
            else:
                benchmark_input(corpus("base"))


if __name__ == "__main__":
    main()
