"""Gold trees made ready for tuning and scoring, with an account of everything that was left out."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.finding import readable_name
from zsp_jax.files.reading import StrPath
from zsp_jax.treebanks.annotation import Annotation
from zsp_jax.treebanks.layouts import treebank_files
from zsp_jax.treebanks.reading import ReadOptions, read_annotations
from zsp_jax.treebanks.tagsets import PunctuationRule, punctuation_rule
from zsp_jax.trees.tree import Tree

PunctuationMode = Literal["remove", "keep", "context"]
PUNCTUATION_MODES: tuple[PunctuationMode, ...] = get_args(PunctuationMode)


@dataclass(frozen=True)
class GoldSentence:
    """The model reads `words`; those marked `in_chart` are the words of `tree`.

    `tokens` is the sentence with all its punctuation, whatever the mode, and `token_in_chart` its marks.
    """

    words: tuple[str, ...]
    in_chart: tuple[bool, ...]
    tree: Tree
    place: str = ""
    tokens: tuple[str, ...] = ()
    token_in_chart: tuple[bool, ...] = ()


@dataclass
class Gold:
    """Gold trees that are ready for tuning and scoring, as `read_gold` returns them.

    `sentences` are the ones to score. `unfiltered` also has those too short or too long, in file order.
    """

    punctuation: PunctuationMode
    files: list[str] = field(default_factory=list)
    sentences: list[GoldSentence] = field(default_factory=list)
    unfiltered: list[GoldSentence] = field(default_factory=list)
    punctuation_rules: list[str] = field(default_factory=list)
    punctuation_tags: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)

    @property
    def sha256(self) -> str:
        """A hash of the words and phrases, which file names, layout and encoding do not change."""
        content = [(s.words, s.in_chart, s.tree.spans, s.tree.labels) for s in self.sentences]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()

    def describe(self) -> str:
        """Describe in a few lines what was read and what was left out."""
        source = (
            self.files[0] if len(self.files) == 1 else f"{len(self.files)} files, from {self.files[0]} on"
        )
        lines = [f"gold: {len(self.sentences)} sentences in {source}"]
        if self.punctuation == "keep":
            lines.append("punctuation: kept as words")
        else:
            fate = "removed" if self.punctuation == "remove" else "read as context"
            tags = "  ".join(f"{tag} x{count}" for tag, count in self.punctuation_tags.most_common())
            lines.append(
                f"punctuation: {self.punctuation_tags.total()} tokens {fate}, "
                f"going by {'; '.join(self.punctuation_rules)}{f' ({tags})' if tags else ''}"
            )
        if left_out := ", ".join(f"{count} {what}" for what, count in (+self.left_out).items()):
            lines.append(f"left out: {left_out}")
        return "\n".join(lines)


def read_gold(
    paths: StrPath | Iterable[StrPath],
    punctuation: PunctuationMode = "remove",
    *,
    split: str = "all",
    max_words: int | None = None,
    **options: Any,
) -> Gold:
    """Read treebanks, and prepare their sentences for tuning and scoring.

    Sentences with fewer than two words in the chart are left out, and counted.

    Args:
        paths: Treebank files or folders.
        punctuation: "remove" it, "keep" it as words, or let the model read it as "context" without scoring
            it. It is found by each file's tags.
        split: Which files of a folder to read, such as "train", "dev" or "test".
        max_words: Leave out longer sentences.
        **options: How to read the files, as for `read_trees`.

    Returns:
        The `sentences`, each with its `words` and gold `tree`, and counts of those `left_out`.
    """
    if punctuation not in PUNCTUATION_MODES:
        raise ZspError(f"punctuation must be one of {', '.join(PUNCTUATION_MODES)}, not {punctuation!r}")
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not paths:
        raise ZspError("no treebank was named")
    gold = Gold(punctuation)
    for path in paths:
        before = len(gold.unfiltered)
        for file in treebank_files(path, split):
            _add_file(gold, file, ReadOptions(**options))
        if len(gold.unfiltered) == before:
            raise InputError(path, None, "found no trees")
    for sentence in gold.unfiltered:
        if len(sentence.tree.words) < 2:
            gold.left_out["sentences under two words"] += 1
        elif max_words is not None and len(sentence.tree.words) > max_words:
            gold.left_out[f"sentences over {max_words} words"] += 1
        else:
            gold.sentences.append(sentence)
    if not gold.sentences:
        lengths = "two or more" if max_words is None else f"2 to {max_words}"
        raise InputError(", ".join(map(str, paths)), None, f"found no sentence of {lengths} words")
    return gold


def _add_file(gold: Gold, path: Path, options: ReadOptions) -> None:
    annotations = []
    tag_counts: Counter[str] = Counter()
    for annotation in read_annotations(path, options):
        annotations.append(annotation)
        if annotation is not None:
            tag_counts.update(annotation.continuous.tags)
    rule = punctuation_rule(tag_counts)
    name = readable_name(path)
    gold.files.append(str(path))
    if rule.description not in gold.punctuation_rules and gold.punctuation != "keep":
        gold.punctuation_rules.append(rule.description)

    for annotation in annotations:
        if annotation is None:
            gold.left_out["malformed trees"] += 1
            continue
        gold.left_out.update(annotation.dropped)
        if annotation.continuous.words:
            _add_sentence(gold, annotation, rule, f"{name}:{annotation.line}")


def _add_sentence(gold: Gold, annotation: Annotation, rule: PunctuationRule, place: str) -> None:
    tokens = annotation.continuous.words
    keep = []
    for token, tag in zip(tokens, annotation.continuous.tags, strict=True):
        is_punctuation = gold.punctuation != "keep" and rule.matches(token, tag)
        if is_punctuation:
            gold.punctuation_tags[tag] += 1
        elif token.isspace():
            gold.left_out["white space tokens"] += 1
        keep.append(not is_punctuation and not token.isspace())

    tree, discontinuous = annotation.to_tree(keep)
    gold.left_out["discontinuous phrases"] += discontinuous
    if gold.punctuation == "context":
        words, in_chart = tokens, tuple(keep)
    else:
        words, in_chart = tree.words, (True,) * len(tree.words)
    gold.unfiltered.append(GoldSentence(words, in_chart, tree, place, tokens, tuple(keep)))
