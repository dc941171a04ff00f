"""`zsp pairs` against plain PyTorch loops: are the scores the same, and how much faster are they found?

    python eval/benchmark_pairs.py blimp/sample.jsonl.gz --model FacebookAI/roberta-base --pairs 67

Needs the dev extra, and an otherwise idle machine. The pairs are spread evenly over the file. The sides take
turns, and a time is the best of `--repeats` warm runs. PyTorch has two loops for a masked model: one scores
a token at a time, and the other all the masked copies of a sentence as one batch.
"""

# ruff: noqa: E402
import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from zsp_jax.cli.options.runtime import keep_freed_memory, use_compilation_cache

keep_freed_memory()  # before any thread starts; PyTorch, in the same process, gains from it too
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX must leave PyTorch some of a GPU

import jax
import numpy as np
import torch
import transformers

from zsp_jax import Pair, load_model, read_pairs
from zsp_jax.models.huggingface.tokenizer_files import load_tokenizer
from zsp_jax.pairs.likelihood import language_model_params
from zsp_jax.pairs.scoring import PairScorer
from zsp_jax.training.hardware import describe_devices


def masked_score(model: Any, tokenizer: Any, sentence: str, copies_at_once: int | None) -> float:
    """Sum the log-probabilities of the tokens, each in a copy of the sentence where it is masked."""
    encoded = tokenizer(sentence, return_special_tokens_mask=True, return_tensors="pt").to(model.device)
    ids, places = encoded.input_ids[0], torch.nonzero(encoded.special_tokens_mask[0] == 0)[:, 0]
    total = 0.0
    for masked in places.split(copies_at_once or len(places)):
        rows, copies = torch.arange(len(masked)), ids.repeat(len(masked), 1)
        copies[rows, masked] = tokenizer.mask_token_id
        total += model(copies).logits[rows, masked].log_softmax(-1)[rows, ids[masked]].sum().item()
    return total


def causal_score(model: Any, tokenizer: Any, sentence: str) -> float:
    """Sum the log-probabilities of the tokens, each given those before it."""
    start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    ids = torch.tensor([start, *tokenizer(sentence, add_special_tokens=False).input_ids], device=model.device)
    return model(ids[None, :-1]).logits[0].log_softmax(-1).gather(1, ids[1:, None]).sum().item()


@torch.inference_mode()
def plain_loop(score: Callable[[str], float], pairs: list[Pair]) -> np.ndarray:
    """Score one sentence after another."""
    return np.array([[score(pair.good), score(pair.bad)] for pair in pairs])


def jobs_for(name: str, pairs: list[Pair], by_token: bool) -> dict[str, Callable[[], np.ndarray]]:
    """Make each side's job, from the sentences to their scores. Loading a model is no part of it."""
    loaded = load_model(name)
    config, params = loaded.config, language_model_params(loaded)
    tokenizer = load_tokenizer(loaded.folder, word_by_word=False)
    jobs = {"zsp": lambda: PairScorer(pairs, config, tokenizer).scores(params)}

    loader = transformers.AutoModelForCausalLM if config.causal else transformers.AutoModelForMaskedLM
    model = loader.from_pretrained(loaded.folder, dtype=torch.float32)
    model.to("cuda" if jax.default_backend() == "gpu" else "cpu")
    own = (model, transformers.AutoTokenizer.from_pretrained(loaded.folder))
    by_sentence = (
        partial(causal_score, *own) if config.causal else partial(masked_score, *own, copies_at_once=None)
    )
    jobs["PyTorch, a sentence at a time"] = partial(plain_loop, by_sentence, pairs)
    if by_token and not config.causal:
        jobs["PyTorch, a token at a time"] = partial(
            plain_loop, partial(masked_score, *own, copies_at_once=1), pairs
        )
    return jobs


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+", metavar="PAIRS")
    parser.add_argument("--model", default="FacebookAI/roberta-base")
    parser.add_argument("--pairs", type=int, default=67, metavar="N")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--no-token-loop", action="store_true", help="leave out the slowest side")
    parser.add_argument("--processor-time", action="store_true", help="not the clock's, on a busy machine")
    args = parser.parse_args()
    use_compilation_cache()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    every_pair = read_pairs(args.files)
    pairs = every_pair[:: max(len(every_pair) // args.pairs, 1)][: args.pairs]
    jobs = jobs_for(args.model, pairs, by_token=not args.no_token_loop)

    ours = jobs["zsp"]()  # which compiles
    clock = time.process_time if args.processor_time else time.perf_counter
    seconds, differences = dict.fromkeys(jobs, np.inf), {}
    for _ in range(args.repeats):
        for name, job in jobs.items():
            start = clock()
            differences[name] = np.abs(job() - ours).max()
            seconds[name] = min(seconds[name], clock() - start)

    print(f"On {describe_devices()}, with JAX {jax.__version__} and PyTorch {torch.__version__}")
    print(f"{args.model}, {len(pairs):,} pairs, float32")
    for name in jobs:
        ratio = seconds[name] / seconds["zsp"]
        comparison = f"; zsp is {ratio:.2f} times this, and scores differ by at most {differences[name]:.1e}"
        print(f"  {name:<32}{len(pairs) / seconds[name]:8.2f} pairs/s{comparison * (name != 'zsp')}")


if __name__ == "__main__":
    main()
