"""Where in a model the syntax lies: the F1 of every head under each span score, beside its controls."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from zsp_jax.errors import ZspError
from zsp_jax.evaluation.head_page import write_head_page
from zsp_jax.evaluation.head_scores import Example, HeadMeasurements, HeadScores, ModelScores
from zsp_jax.evaluation.head_tables import head_tables
from zsp_jax.evaluation.results import versions
from zsp_jax.files.finding import name_shortener
from zsp_jax.files.formats import format_for
from zsp_jax.files.outputs import claim
from zsp_jax.files.reading import StrPath
from zsp_jax.files.settings import check_choice
from zsp_jax.models.config import DTYPES, DType
from zsp_jax.models.huggingface.hub import commit_of
from zsp_jax.parsing.batching.batcher import Batcher, SentenceFunction
from zsp_jax.parsing.charts.f1 import gold_masks
from zsp_jax.parsing.charts.span_scores import CAUSAL_SCORES, SpanScore
from zsp_jax.parsing.inputs.loading import Model, Models, by_name, is_causal, open_model, with_random_weights
from zsp_jax.parsing.members import STATE_SCORES, TOP_DOWN, Ensemble
from zsp_jax.parsing.preset import Options
from zsp_jax.treebanks.gold import Gold, GoldSentence, read_gold
from zsp_jax.trees.scoring import scored_spans
from zsp_jax.tuning.heads import paper, vote
from zsp_jax.tuning.heads.candidates import (
    MAX_WORDS,
    candidates,
    distinct_scores,
    member_trees,
    usable_sentences,
)
from zsp_jax.tuning.heads.controls import baseline_f1

_EXAMPLE_WORDS = range(6, 15)  # enough for a tree worth seeing, and few enough for a legible heat map


class HeadReport(HeadMeasurements):
    """The F1 of every attention head, which can be printed as tables, saved as a page, or made a dict.

    Its `controls` give the F1 of the baselines, and of the best head with random weights.
    """

    def to_dict(self) -> dict[str, Any]:
        """Give the object that `zsp heads --json` prints, with a record for each head and score."""
        heads, random_heads = [], []
        for model in self.models:
            heads += self._records(model.name, model.trained)
            random_heads += self._records(model.name, model.untrained) if model.untrained else []
        return {
            "version": 1,
            "models": [{"name": model.name, "revision": model.revision} for model in self.models],
            "sentences": self.sentences,
            "punctuation": self.gold.punctuation,
            "data_sha256": self.gold.sha256,
            "versions": versions(),
            "controls": self.controls,
            "heads": heads,
            "random_heads": random_heads,
        }

    def write_page(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write an HTML page of heat maps, in which a click shows a head's attention and trees.

        Args:
            path: The file, whose name ends in .html.
            overwrite: Replace a file that is edited or that zsp did not write.
        """
        format_for(path, ("html",))
        write_head_page(claim(path, "heads", overwrite=overwrite), self)

    def __str__(self) -> str:
        return head_tables(self)

    def _records(self, model: str, heads: HeadScores) -> list[dict[str, Any]]:
        return [
            {"model": model, "layer": layer + 1, "head": head, "score": self.scores[score], "f1": float(f1)}
            for (score, layer, head), f1 in np.ndenumerate(heads.f1)
        ]


def score_heads(
    gold: Gold | StrPath,
    models: Models,
    *,
    scores: Sequence[str] | Mapping[str, SpanScore] | None = None,
    layers: int | None = None,
    options: Options | None = None,
    dtype: DType = "float32",
    examples: int = 3,
) -> HeadReport:
    """Measure how well each attention head parses alone, in each model and with random weights.

    Args:
        gold: What `read_gold` returns, or a treebank file, or a folder whose dev split is read.
        models: Names or folders of models, or a mapping from names to adapters.
        scores: Names of span scores, or a mapping from names to your own functions. By default they are the
            paper's pair score, those of the method `vote`, and for a causal model the causal ones.
        layers: Score only this many of the lowest layers.
        options: How sentences are read, such as the pooling of subwords.
        dtype: The precision of the models.
        examples: How many sentences the report's page shows.

    Returns:
        The sentence F1 of each head under each score, with the controls.
    """
    options = options or Options()
    check_choice("dtype", dtype, DTYPES)
    if (layers is not None and layers < 1) or examples < 0:
        raise ZspError("layers must be 1 or more, and examples 0 or more")
    gold = gold if isinstance(gold, Gold) else read_gold(gold, options.punctuation, split="dev")
    models = by_name(models)
    if not models:
        raise ZspError("name a model in `models`")
    opened = {name: open_model(model, layers, dtype, options.pooling) for name, model in models.items()}
    names = distinct_scores(scores or _default_scores(list(opened.values())))
    functions = scores if isinstance(scores, Mapping) else None

    def batcher_of(*models: Model) -> Batcher:
        return Batcher(models, Ensemble.of(candidates(models, names, layers), functions), options, dtype)

    all_models = batcher_of(*opened.values())
    if unfit := [name for name in names if name in (*TOP_DOWN, *STATE_SCORES)]:
        raise ZspError(f"{unfit[0]} gives no chart, so it is no span score to rank heads by")
    sentences = usable_sentences(gold, all_models, MAX_WORDS, "scoring")
    shown = _choose_examples(sentences, examples)

    results = []
    shorten = name_shortener(models)  # people share the report
    for name, model in opened.items():
        trained = _score(batcher_of(model), sentences, shown)
        twin = with_random_weights(model)
        untrained = _score(batcher_of(twin), sentences, shown) if twin else None
        results.append(ModelScores(shorten(name), commit_of(models[name]), trained, untrained))
    baselines = baseline_f1([sentence.tree for sentence in sentences])
    return HeadReport(gold, len(sentences), names, results, baselines, [sentences[index] for index in shown])


def _default_scores(models: Sequence[Model]) -> list[str]:
    scores = [*paper.SCORES, *vote.SCORES]
    return [*scores, *CAUSAL_SCORES] if any(map(is_causal, models)) else scores


def _choose_examples(sentences: Sequence[GoldSentence], count: int) -> list[int]:
    """Indices, evenly spread over the sentences of a good length; or else those nearest to one."""
    lengths = np.array([len(sentence.tree.words) for sentence in sentences])
    misfit = abs(lengths - lengths.clip(_EXAMPLE_WORDS[0], _EXAMPLE_WORDS[-1]))
    has_no_phrase = [not scored_spans(sentence.tree) for sentence in sentences]
    misfit += MAX_WORDS * np.array(has_no_phrase)
    suitable = np.argsort(misfit, kind="stable")[: max(count, np.count_nonzero(misfit == 0))]
    middles = (np.arange(count) + 0.5) * len(suitable) / max(count, 1)
    return sorted(set(suitable[middles.astype(int)].tolist()))


def _score(batcher: Batcher, sentences: Sequence[GoldSentence], shown: list[int]) -> HeadScores:
    _, depth, last_head = batcher.ensemble.heads[-1]
    grid = (depth, last_head + 1)
    total, shown_trees = np.zeros(len(batcher.ensemble.members)), []
    for index, spans in enumerate(member_trees(batcher, sentences)):
        ((gold,),) = gold_masks([sentences[index].tree])
        matched = gold[spans[..., 0], spans[..., 1]].sum(1)
        both = spans.shape[1] - 1 + gold.sum()  # the whole sentence is no prediction
        total += 200 * matched / both if both else 100
        if index in shown:
            shown_trees.append(spans.reshape(-1, *grid, *spans.shape[1:]))

    function = SentenceFunction(lambda _, __, features: features.attention, len(batcher.ensemble.heads))
    examples = []
    for padded, trees in zip(
        batcher.map(function, [sentences[index] for index in shown]), shown_trees, strict=True
    ):
        words = trees.shape[-2] + 1
        examples.append(Example(padded[:, :words, :words].reshape(*grid, words, words), trees))
    return HeadScores((total / len(sentences)).reshape(-1, *grid), examples)
