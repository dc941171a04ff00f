"""Compare type extraction with the Æthel extractor's output, and measure its speed and memory.

    python eval/compare_extraction.py ALPINO/cdb.tar.gz ALPINO/cdb.reference.jsonl.gz

Samples are paired by sentence and word positions. Every word of a reference sample that has no
partner counts as a disagreement.
"""

import argparse
import json
import os
import resource
import time
from collections import Counter

from zsp_jax.typelogic.lassy.extraction import Tally, extract
from zsp_jax.typelogic.samples import Sample, read_samples


def measure_speed(treebank: str, copies: int, workers: int) -> dict[str, float]:
    """The whole job: unpacking, parsing, typing, checking each net and writing it as JSON."""
    start = time.perf_counter()
    sentences = sum(1 for _ in extract([treebank] * copies, workers, Sample.to_jsonl))
    return {
        "workers": workers,
        "sentences": sentences,
        "sentences_per_second": round(sentences / (time.perf_counter() - start)),
        "peak_megabytes": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, 1),
    }


def compare(treebank: str, reference: str) -> dict[str, object]:
    tally, ours = Tally(), {}
    for result in extract([treebank]):
        tally.add(result)
        ours.update({(sample.id, sample.begin): sample.net for sample in result.samples})
    counts: Counter[str] = Counter()
    for sample in read_samples([reference]):
        theirs, net = sample.net, ours.get((sample.id, sample.begin))
        counts["reference_words"] += len(theirs.words)
        if net is None:
            counts["words_without_partner"] += len(theirs.words)
            continue
        counts["words_agreeing"] += sum(a == b for a, b in zip(net.types, theirs.types, strict=True))
        if net.types == theirs.types and len(net.words) > 1:
            counts["identically_typed"] += 1
            counts["identically_linked"] += net.links == theirs.links
    return {
        "fully_typed": round(100 * tally.fully_typed / tally.sentences, 2),
        "types_agreeing": round(100 * counts["words_agreeing"] / counts["reference_words"], 2),
        "links_agreeing": round(100 * counts["identically_linked"] / counts["identically_typed"], 2),
        "samples": tally.samples,
        "valid_nets": sum(net.is_valid() for net in ours.values()),
        **counts,
        "failures": dict(tally.reasons.most_common()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("treebank")
    parser.add_argument("reference")
    parser.add_argument("--copies", type=int, default=4, help="how much longer the second speed run is")
    args = parser.parse_args()
    # Speed comes first, because peak memory never falls and the comparison holds every net.
    for copies, workers in ((1, 1), (args.copies, 1), (args.copies, os.cpu_count() or 1)):
        print(json.dumps(measure_speed(args.treebank, copies, workers)), flush=True)
    print(json.dumps(compare(args.treebank, args.reference), indent=2))


if __name__ == "__main__":
    main()
