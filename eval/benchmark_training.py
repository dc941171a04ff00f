"""Training against PyTorch and against the matrix-product floor, side by side in one run.

    python eval/benchmark_training.py --aethel DIR --lassy-ud DIR [--parts base finetune ...]

Needs the dev extra, and an otherwise idle machine. Both sides train the same shape with the same dropout,
precision and optimiser, on batches made beforehand. Every time is the best of `--repeats` warm runs.
"""

# ruff: noqa: E402
import argparse
import gzip
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from zsp_jax.cli.options.runtime import keep_freed_memory, use_compilation_cache

keep_freed_memory()  # before any thread starts; PyTorch, in the same process, gains from it too

import jax
import numpy as np
import psutil
import torch
import transformers
from benchmark_parsing import MBERT, best_product_rate
from tagging_table import split_files

from zsp_jax.models.huggingface.export import bert_settings
from zsp_jax.models.huggingface.loading import load_model
from zsp_jax.pretraining.config import PretrainConfig
from zsp_jax.pretraining.corpus.preparation import PrepareOptions, prepare
from zsp_jax.pretraining.corpus.storage import PreparedCorpus
from zsp_jax.pretraining.run import build_model, pretraining_task
from zsp_jax.pretraining.stream import Masker, Stream
from zsp_jax.tagging.finetuning import FinetuneConfig, finetuning_task
from zsp_jax.tagging.splits import read_splits
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences, encode
from zsp_jax.training import devices
from zsp_jax.training.loop import Task, initial_state, step_function
from zsp_jax.treebanks.tagged import read_tagged

# config: (tokens, tags) in its vocabularies
VOCABULARIES = {"small": (8000, 1000), "base": (30_000, 2883)}
MEGABATCH = 50  # batches that are sorted together, as in transformers' group_by_length
IGNORED = -100


class Job(NamedTuple):
    run: Callable[[], Any]
    tokens: int  # real ones, in one run


def our_job(task: Task, steps: int) -> Job:
    state, frozen = map(devices.replicate, initial_state(task, seed=0))
    take_step, zero, batches = (
        step_function(task),
        devices.per_device(0),
        list(map(task.batch_at, range(steps))),
    )

    def run() -> None:
        nonlocal state
        for batch in batches:
            state, _ = jax.block_until_ready(take_step(state, frozen, batch, zero, zero))

    return Job(run, sum(int((batch[0].segments > 0).sum()) for batch in batches))


def typical_batches(
    sentences: TokenizedSentences, size: int, count: int, grouped: bool
) -> list[TokenizedSentences]:
    """A few batches that stand for an epoch: from each band of padded sizes, the one nearest its mean."""
    order = np.random.default_rng(0).permutation(len(sentences))[: MEGABATCH * size]
    if grouped:
        order = order[np.argsort(sentences.lengths[order], kind="stable")]
    batches = sorted(map(sentences.take, order.reshape(-1, size)), key=lambda batch: batch.lengths.max())
    sizes = np.array([(len(batch.ids), size * batch.lengths.max()) for batch in batches])  # real, padded
    bands = np.array_split(np.arange(len(batches)), count)
    return [batches[band[abs(sizes[band] / sizes[band].mean(0) - 1).sum(1).argmin()]] for band in bands]


def pytorch_job(model: Any, optimizer: Any, batches: list[TokenizedSentences], dtype: str) -> Job:
    """A plain loop. Each batch is padded to its longest sentence; negative labels are ignored."""

    def padded(batch: TokenizedSentences) -> dict[str, Any]:
        real = np.arange(batch.lengths.max()) < batch.lengths[:, None]
        ids, labels = np.zeros(real.shape, int), np.full(real.shape, IGNORED)
        ids[real], labels[real] = batch.ids, np.where(batch.labels < 0, IGNORED, batch.labels)
        arrays = {"input_ids": ids, "labels": labels, "attention_mask": real.astype(int)}
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    inputs = list(map(padded, batches))

    def run() -> None:
        for batch in inputs:
            with torch.autocast("cpu", torch.bfloat16, enabled=dtype == "bfloat16"):
                loss = model.train()(**batch).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()

    return Job(run, sum(len(batch.ids) for batch in batches))


def compare(title: str, jobs: dict[str, Job], repeats: int) -> dict[str, np.ndarray]:
    """Print and return real tokens a second in each round. The jobs take turns; round one only warms up."""

    def rate(job: Job) -> float:
        start = time.perf_counter()
        job.run()
        return job.tokens / (time.perf_counter() - start)

    rounds = np.array([[rate(job) for job in jobs.values()] for _ in range(repeats + 1)])
    rates = dict(zip(jobs, rounds[1:].T, strict=True))
    print(title)
    for name, found in rates.items():
        ratio = f"; zsp is {rates['zsp'].max() / found.max():.2f} times this" if "PyTorch" in name else ""
        print(f"  {name:<28}{found.max():8,.0f} real tokens/s (worst {found.min():,.0f}){ratio}", flush=True)
    return rates


def product_flops(
    config: PretrainConfig, corpus: PreparedCorpus, sentences: TokenizedSentences
) -> tuple[float, float]:
    """For a real token, forward and backward: the products that pretraining needs, and the tags' part."""
    width, lengths = config.width, sentences.lengths.astype(float)
    attention = 2 * width * (lengths**2).sum() / lengths.sum()
    blocks = config.layers * (4 * width**2 + 2 * width * config.feed_forward + attention)
    words = config.mask_rate * (1 - 2 / lengths.mean()) * width * (width + corpus.info.vocab_size)
    tags = np.mean(sentences.labels > 0) * width * len(corpus.info.tags)
    return 6 * (blocks + words + tags), 6 * tags


def benchmark_pretraining(name: str, corpus: PreparedCorpus, args: argparse.Namespace) -> None:
    config = replace(PretrainConfig.load(name), batch_size=args.batch_size, dtype=args.dtype, warmup_steps=0)
    count = 2 if name == "base" else 6
    sentences = corpus.read("train")
    ids, masked = Masker(corpus.tokenizer(), config.mask_rate)(sentences, np.random.default_rng(0))
    examples = TokenizedSentences(ids, np.where(masked, sentences.ids, NO_LABEL), sentences.lengths)
    settings = bert_settings(build_model(config, corpus).config, pad_id=0)
    model = transformers.BertForMaskedLM(transformers.BertConfig.from_dict(settings))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    task, _ = pretraining_task(corpus, config, "")
    jobs = {"zsp": our_job(task, count)}
    for label, grouped in (("PyTorch, shuffled", False), ("PyTorch, grouped by length", True)):
        batches = typical_batches(examples, config.batch_size, count if grouped else count // 2, grouped)
        jobs[label] = pytorch_job(model, optimizer, batches, args.dtype)
    parameters = sum(leaf.size for leaf in jax.tree.leaves(task.params))
    title = f"Pretraining {name}: {parameters:,} parameters, batches of {config.batch_size}, {args.dtype}"
    rates = compare(title, jobs, args.repeats)
    flops, _ = product_flops(config, corpus, sentences)
    peak = best_product_rate()
    share = rates["zsp"].max() * flops / peak
    print(f"  share of the float32 product floor ({peak / 1e9:.0f} GFLOP/s): {share:.0%}")


def benchmark_tag_loss(corpus: PreparedCorpus, args: argparse.Namespace) -> None:
    """The difference is smaller than a machine's moods, so this takes many short turns."""
    config = replace(
        PretrainConfig.load("base"), batch_size=args.batch_size, dtype=args.dtype, warmup_steps=0
    )
    configs = {"with": config, "without": replace(config, tag_weight=0)}
    jobs = {name: our_job(pretraining_task(corpus, each, "")[0], 1) for name, each in configs.items()}
    rates = compare("The tag loss in base", jobs, 4 * args.repeats)
    low, median, high = np.percentile(rates["without"] / rates["with"] - 1, [25, 50, 75])
    flops, tag_flops = product_flops(config, corpus, corpus.read("train"))
    timed = f"{median:.1%} in time (median; quartiles {low:.1%} and {high:.1%})"
    print(f"  it adds {timed} and {tag_flops / (flops - tag_flops):.1%} in products")


def benchmark_finetuning(args: argparse.Namespace) -> None:
    train, dev, test = split_files(args.lassy_ud)
    source, splits = load_model(args.model), read_splits("pos", train, dev, test)
    config = FinetuneConfig("pos", dtype=args.dtype)
    task, _, tagger = finetuning_task(source, splits, config, seed=0)
    labels = [[tagger.tags.index(tag) for tag in sentence.tags] for sentence in splits.train]
    sentences = encode(source.splitter, [s.words for s in splits.train], labels, tagger.max_tokens)
    model = transformers.AutoModelForTokenClassification.from_pretrained(
        source.folder, num_labels=len(tagger.tags)
    )
    optimizer = torch.optim.Adam(model.parameters(), config.learning_rate, fused=True)
    batches = typical_batches(sentences, config.batch_size, 2, grouped=False)
    jobs = {"zsp": our_job(task, 2), "PyTorch, shuffled": pytorch_job(model, optimizer, batches, args.dtype)}
    compare(f"Fine-tuning all of {args.model}: batches of 32, {args.dtype}", jobs, args.repeats)


def benchmark_input(corpus: PreparedCorpus) -> None:
    """Processor time over all threads, so the figure is that of one core."""
    config = PretrainConfig.load("base")
    for shards in (1, 32):
        stream = Stream(corpus, corpus.tokenizer(), config, shards)
        start = time.process_time()
        for step in range(stream.steps_per_epoch, 3 * stream.steps_per_epoch):
            stream.batch_at(step)
        rate = 2 * corpus.info.sentences["train"] / (time.process_time() - start)
        print(f"Input for {shards} device(s), read, masked and packed: {rate:,.0f} sentences/s on one core")


def benchmark_prepare(aethel: Path, scratch: Path) -> None:
    """Each copy of Æthel gets a number as its last word, which makes its sentences distinct."""
    train, dev, _ = split_files(aethel)
    texts = ["".join(map("{}\t{}\n".format, words, tags)) for words, tags, _ in read_tagged(train)]
    for copies in (1, 10):
        with gzip.open(
            path := scratch / f"{copies}.tsv.gz", "wt", compresslevel=6, encoding="utf-8"
        ) as stream:
            stream.writelines(f"{text}{copy}\tTW\n\n" for copy in range(copies) for text in texts)
        command = [
            "prepare",
            "--train",
            path,
            "--dev",
            dev,
            "--vocab-size",
            30_000,
            "-o",
            scratch / str(copies),
        ]
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(
            [sys.executable, "-m", "zsp_jax", *map(str, command), "--workers=2"], stdout=subprocess.DEVNULL
        )
        while process.poll() is None:
            try:
                peak = max(
                    peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)])
                )
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.1)
        seconds, kept = (
            time.perf_counter() - start,
            PreparedCorpus(scratch / str(copies)).info.sentences["train"],
        )
        print(
            f"Preparing {kept:,} distinct sentences: {seconds:.1f} s, {peak / 1e9:.2f} GB over all processes"
        )


def main() -> None:
    parts = [*VOCABULARIES, "tag-loss", "finetune", "input", "prepare"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--aethel", type=Path, required=True, metavar="DIR")
    parser.add_argument("--lassy-ud", type=Path, required=True, metavar="DIR")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--model", default=MBERT, help="for fine-tuning")
    parser.add_argument("--batch-size", type=int, default=64, help="for pretraining")
    parser.add_argument("--dtype", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--corpora", type=Path, metavar="DIR", help="keep the prepared corpora here")
    args = parser.parse_args()
    use_compilation_cache()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    with tempfile.TemporaryDirectory() as scratch:

        @cache
        def corpus(name: str) -> PreparedCorpus:
            folder, (tokens, tags) = (args.corpora or Path(scratch)) / name, VOCABULARIES[name]
            if not folder.exists():
                train, dev, _ = split_files(args.aethel)
                prepare([train], [dev], folder, PrepareOptions(vocab_size=tokens, tag_count=tags))
            return PreparedCorpus(folder)

        for part in args.parts:
            if part in VOCABULARIES:
                benchmark_pretraining(part, corpus(part), args)
            elif part == "tag-loss":
                benchmark_tag_loss(corpus("base"), args)
            elif part == "finetune":
                benchmark_finetuning(args)
            elif part == "input":
                benchmark_input(corpus("base"))
            else:
                benchmark_prepare(args.aethel, Path(scratch))


if __name__ == "__main__":
    main()
