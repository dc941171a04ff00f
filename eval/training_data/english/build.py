"""Convert the English corpora, and write the training, dev and test files."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from zsp_jax.held_out import sentence_key

from ..nodes import Node, parse, read_lines
from ..treebank_files import Source, Treebank, key_of
from . import repairs, soundness
from .derived import derive
from .older_penn import to_older_penn

MCTB_DOMAINS = ("dialogue", "forum", "law")
MCTB_DEV_TREES = 300
SPLIT_HYPHENS_EVERY = 3  # spaCy and MCTB cut words at hyphens, so a parser must know both forms


class Corpus(NamedTuple):
    name: str
    source: Source
    train: tuple[str, ...]
    repair: Callable[[Node], None] | None
    has_function_tags: bool
    is_trusted: bool


MASC = Source("MASC", "open, commercial use allowed", "gold")
CRAFT = Source("CRAFT", "CC BY 3.0", "gold")
GENIA = Source("GENIA Treebank 1.0", "CC BY 3.0; the abstracts are under PubMed's terms", "gold")
GUM = Source("GUM", "CC BY 4.0; text CC BY or CC BY-SA 3.0: share-alike", "silver")
MCTB = Source("MCTB", "MIT", "gold")
# GENIA has only a few of the function tags, and GUM's are its parser's guesses.
CORPORA = (
    Corpus("masc", MASC, ("train.trees.gz",), repairs.repair_masc, True, True),
    Corpus("craft", CRAFT, ("train.trees", "train-more.trees.gz"), None, True, True),
    Corpus("genia", GENIA, ("train.trees.gz",), repairs.repair_genia, False, False),
    Corpus("gum", GUM, ("train.trees",), repairs.repair_gum, False, False),
)


def english_treebanks(treebanks: Path, held_out: set[str]) -> Iterator[Treebank]:
    """Yield the English files. `held_out` has the keys of the sentences that must not be trained on."""
    held_out = set(held_out)
    for corpus in CORPORA:
        for split in ("dev", "test"):
            if (path := treebanks / f"en_{corpus.name}" / f"{split}.trees").exists():
                trees, dropped = convert(corpus, read_lines(path), split_hyphens=False)
                held_out |= set(map(key_of, trees))  # converting may cut a line into sentences
                yield Treebank(f"en/{split}/{corpus.name}", corpus.source, trees, dropped)
    yield from _mctb(treebanks / "en_mctb")

    training = {}
    usual: set[soundness.Pattern] = set()
    for corpus in CORPORA:
        lines = [line for name in corpus.train for line in read_lines(treebanks / f"en_{corpus.name}" / name)]
        trees, dropped = convert(corpus, lines, split_hyphens=True)
        treebank = Treebank(f"en/train/{corpus.name}", corpus.source, trees, dropped)
        if corpus.is_trusted:
            usual |= soundness.usual_patterns(trees)
        else:
            treebank.keep(partial(soundness.is_usual, usual), "unusual brackets")
        treebank.remove_held_out(held_out)
        training[corpus.name] = treebank.trees
        yield treebank

    for kind, trees in derive(training["masc"]).items():
        treebank = Treebank(f"en/train/derived-{kind}", MASC._replace(status="derived by rule"), trees)
        treebank.remove_held_out(held_out, keep_repeats=True)
        yield treebank


def convert(corpus: Corpus, lines: list[str], *, split_hyphens: bool) -> tuple[list[Node], Counter[str]]:
    """Convert a corpus's lines. Return the sound trees, and how many were dropped for each reason."""
    trees = []
    dropped: Counter[str] = Counter()
    for line in lines:
        tree = parse(line)
        if corpus.repair:
            corpus.repair(tree)
        stays_split = split_hyphens and zlib.crc32(line.encode()) % SPLIT_HYPHENS_EVERY == 0
        sentences = to_older_penn(tree, join_hyphens=not stays_split)
        if not sentences:
            dropped["only markup, a stray tag, or brackets that cross a phrase"] += 1
        for sentence in sentences:
            if not corpus.has_function_tags:
                for node in sentence.phrases():
                    node.functions = ()
            if fault := soundness.fault(sentence):
                dropped[fault] += 1
            else:
                trees.append(sentence)
    return trees, dropped


def _mctb(folder: Path) -> Iterator[Treebank]:
    """Split MCTB and its peer's trees alike, and change none of them. Dev loses what recurs in test."""
    gold = {domain: read_lines(folder / f"{domain}.trees") for domain in MCTB_DOMAINS}
    keys = {domain: [sentence_key(parse(line).text()) for line in gold[domain]] for domain in gold}
    test_keys = {key for domain in gold for key in keys[domain][MCTB_DEV_TREES:]}
    for domain in MCTB_DOMAINS:
        places = {
            "dev": [at for at in range(MCTB_DEV_TREES) if keys[domain][at] not in test_keys],
            "test": list(range(MCTB_DEV_TREES, len(gold[domain]))),
        }
        peer = read_lines(folder / f"{domain}.peer.trees")
        for split, chosen in places.items():
            yield Treebank(f"mctb/{split}/{domain}", MCTB, [parse(gold[domain][at]) for at in chosen])
            source = MCTB._replace(status="a parser's output")
            yield Treebank(f"mctb/peer-{split}/{domain}", source, [parse(peer[at]) for at in chosen])
