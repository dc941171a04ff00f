"""Score labelled English presets beside MCTB's own parser, for docs/results.md.

    python eval/presets/measure_english.py DATA --presets en-parser en-probe

DATA is the output of `python -m eval.training_data`. cards.py measures the unlabelled scores on the panel.
"""

import argparse
from pathlib import Path
from statistics import fmean

from zsp_jax import Parser, Preset, evaluate
from zsp_jax.cli.options.runtime import add_dtype_option, keep_freed_memory, use_compilation_cache
from zsp_jax.evaluation.results import Evaluation

DOMAINS = ("dialogue", "forum", "law")
FUNCTION_TAGS = ("all", "SBJ", "PRD", "TMP", "LOC")


def print_domains(name: str, results: list[Evaluation]) -> None:
    """Print the labelled F1 of each of MCTB's domains, and their mean."""
    scores = [result.to_dict()["labelled_f1"] for result in results]
    by_domain = ", ".join(f"{domain} {f1:.2f}" for domain, f1 in zip(DOMAINS, scores, strict=True))
    print(f"{name}, MCTB: {by_domain}; mean {fmean(scores):.2f}", flush=True)


def print_gains(results: list[Evaluation], peer: list[Evaluation]) -> None:
    """Print the gain over the peer in each domain, with its paired 95% interval."""
    for domain, ours, theirs in zip(DOMAINS, results, peer, strict=True):
        gain = ours.compare(theirs)
        low, high = gain.interval
        print(f"  against the peer, {domain}: {gain.difference:+.2f} ({low:+.2f} to {high:+.2f})")


def print_masc(name: str, result: Evaluation) -> None:
    """Print the scores of brackets, of tags, and of function tags if the preset has them."""
    report = result.to_dict()
    print(f"{name}, MASC: labelled F1 {report['labelled_f1']:.2f}, tags {report['tag_accuracy']:.2f}")
    if functions := report["by_function_tag"]:
        print("  function tags:", ", ".join(f"{tag} {functions[tag]['f1']:.2f}" for tag in FUNCTION_TAGS))


def main() -> None:
    """Parse the test files with each preset, and print the scores."""
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path)
    options.add_argument("--presets", nargs="+", default=["en-parser"])
    options.add_argument("--corpora", nargs="+", choices=("mctb", "masc"), default=["mctb", "masc"])
    add_dtype_option(options)
    args = options.parse_args()
    keep_freed_memory()
    use_compilation_cache()

    mctb = args.data / "mctb"
    files = [mctb / "test" / f"{domain}.trees" for domain in DOMAINS]
    peer = [evaluate(file, predicted=mctb / "peer-test" / file.name, protocol="evalb") for file in files]
    print_domains("the peer", peer)
    for name in args.presets:
        preset = Preset.load(name)
        parser = Parser.load(preset, dtype=args.dtype, function_tags=preset.has_function_tags)
        if "mctb" in args.corpora:
            results = [evaluate(file, parser=parser, protocol="evalb") for file in files]
            print_domains(name, results)
            print_gains(results, peer)
        if "masc" in args.corpora:
            print_masc(name, evaluate(args.data / "en/test/masc.trees", parser=parser, protocol="evalb"))


if __name__ == "__main__":
    main()
