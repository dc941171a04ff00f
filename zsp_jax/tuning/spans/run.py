"""Train a span parser in a run folder, which resumes, and ends with the parser as `preset.json`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import jax

from zsp_jax.errors import ZspError
from zsp_jax.files.buckets import locate
from zsp_jax.files.reading import StrPath
from zsp_jax.models.huggingface.hub import commit_of
from zsp_jax.models.huggingface.loading import LoadedModel, load_model
from zsp_jax.parsing.batching.batcher import Batcher
from zsp_jax.parsing.ensembles import member_weights
from zsp_jax.parsing.inputs.loading import fingerprint, full_name, open_models_of
from zsp_jax.parsing.members import Ensemble
from zsp_jax.parsing.parser import Parser
from zsp_jax.parsing.preset import PRESET_FILE, STATES, Member, Options, Preset, sentence_hash
from zsp_jax.parsing.span_parser.network import SpanConfig
from zsp_jax.parsing.span_parser.storing import StoredParser, Vocabulary, apply_changes
from zsp_jax.training.loop import train
from zsp_jax.training.run_folder import LOOP_WORK, RunFolder, claim_run, conflict_with, recipe_of, saved_steps
from zsp_jax.training.settings import RUN_FILE, field_defaults, read_description, stored_settings
from zsp_jax.training.task import Record
from zsp_jax.trees.tree import Tree
from zsp_jax.tuning.spans.batches import LONG_ROW
from zsp_jax.tuning.spans.calibration import calibrated
from zsp_jax.tuning.spans.config import TrainConfig
from zsp_jax.tuning.spans.data import TrainingData, gather
from zsp_jax.tuning.spans.encoders import FrozenEncoder, TunedEncoder, with_letter_case, word_states
from zsp_jax.tuning.spans.examples import Example, vocabulary_of
from zsp_jax.tuning.spans.scores import dev_scores, parse_examples, sentence_f1s
from zsp_jax.tuning.spans.sources import Sources, read_sources, sha256_with_tags, weighted
from zsp_jax.tuning.spans.teaching import Teachers
from zsp_jax.tuning.spans.training import SpanTraining, new_parser, with_vocabulary

KIND = "parser's run"
_RESULTS = (PRESET_FILE, "preset.safetensors")


def train_parser(
    treebanks: Sources,
    config: TrainConfig,
    output: StrPath,
    *,
    dev: Sources = (),
    held_out: Sources = (),
    silver: Sources = (),
    teachers: Sequence[Preset | StrPath] = (),
    text: Sources = (),
    weights: Sequence[float] = (),
    licences: Sequence[str] = (),
    cache: StrPath | None = None,
    overwrite: bool = False,
    on_record: Callable[[Record], None] | None = None,
) -> Preset:
    """Train a span parser, with its encoder, or resume a stopped run.

    No sentence of `dev` or `held_out` is trained on, nor any of a folder's own dev and test files.

    Args:
        treebanks: Gold trees: files, folders, or what `read_gold` returns with its punctuation kept.
        config: The encoder and the training settings.
        output: The run's folder. The parser is written there as preset.json.
        dev: The weights that do best on these trees are kept.
        held_out: Test trees, which are only kept out of training.
        silver: Further treebanks, whose trees a parser made.
        teachers: Presets that parse `text` for this parser to learn from. Unlabelled teachers make an
            unlabelled parser.
        text: Raw text for the teachers.
        weights: How often an epoch reads each treebank, silver treebank and text, in that order.
        licences: The licence of each, in the same order. A run that resumes knows both.
        cache: The folder that keeps the teachers' trees, which students can share; by default in `output`.
        overwrite: Replace a run of other data or settings.
        on_record: Called on the first host with each record that is logged.

    Returns:
        The parser's preset, for `Parser.load`.
    """
    if bool(config.model) == bool(config.start_from):
        raise ZspError("name either a `model` or a preset to `start_from`")
    if bool(teachers) != bool(text):
        raise ZspError("`teachers` and `text` go together")
    corpora, dev_trees, test_trees = read_sources(treebanks, silver, text, dev, held_out)
    data_identity = [sha256_with_tags(corpus.sentences) for corpus in corpora]
    own = _own_settings(output, data_identity)
    corpora = weighted(corpora, weights or own.get("weights", ()), licences or own.get("licences", ()))
    presets = [teacher if isinstance(teacher, Preset) else Preset.load(teacher) for teacher in teachers]
    sources = (*(corpus.sentences for corpus in corpora), *dev_trees, *test_trees)
    files = [file for source in sources for file in source.files]
    files += [str(file) for teacher in presets for file in teacher.files]
    inputs = [config.model, config.start_from, *files]
    with claim_run(
        output, KIND, work=LOOP_WORK, results=_RESULTS, marker=RUN_FILE, inputs=inputs, overwrite=overwrite
    ) as run:
        student = _Student(config, labelled=not presets or bool(presets[0].labels))
        identity = {
            "task": "span parser",
            "data": data_identity,
            "dev": [gold.sha256 for gold in (*dev_trees, *test_trees)],
            "teachers": [preset.digest for preset in presets],
            "fingerprint": student.fingerprint,
        }
        settings, defaults = stored_settings(config, output), field_defaults(TrainConfig)
        settings["weights"] = [corpus.weight for corpus in corpora]
        settings["licences"] = [corpus.licence for corpus in corpora]
        description = {"identity": identity | {"seed": config.seed}, "settings": settings}
        recipe = recipe_of(description, defaults)
        run.begin(recipe, conflict_with(run.path, description, defaults), will_train=True)

        teaching = Teachers(presets, config) if presets else None
        longest, cache = max(config.row_tokens, LONG_ROW), Path(cache or run.path / "teacher-trees")
        is_first_host = jax.process_index() == 0
        data = gather(
            corpora, dev_trees, test_trees, teaching, student.batcher.builder, longest, cache, is_first_host
        )
        training = student.training(data)
        # Only now is the run's length known.
        run.begin(recipe, _conflict_of_length(run, training.schedule.steps), will_train=True)

        task = replace(training.task, identity=identity, settings=settings, defaults=defaults)
        trained = train(task, training.schedule, output, on_record=on_record)
        preset = student.finished(training.parser_of(trained.params), data, presets)
        run.publish(lambda draft: preset.write_into(draft / PRESET_FILE, run.path / PRESET_FILE))
    return preset


def _own_settings(output: StrPath, data_identity: list[str]) -> dict[str, Any]:
    """The settings of the run in `output`, if there is one and it is on the same data."""
    saved = read_description(locate(output))
    return saved["settings"] if saved and saved["identity"].get("data") == data_identity else {}


def _conflict_of_length(run: RunFolder, steps: int) -> str | None:
    """Say why training for `steps` would lose what the folder's run has learnt, if it would."""
    done = max(saved_steps(run.path), default=0)
    if done > steps:
        return f"this run has taken {done:,} steps, more than {steps:,}"
    if not done and (run.path / PRESET_FILE).exists() and not run.overwrite:
        return "this folder holds a finished parser, and no checkpoint to go on from"
    return None


def _preset_to_start_from(config: TrainConfig, labelled: bool) -> Preset:
    if config.layers:
        raise ZspError("`start_from` keeps its preset's layers, so leave `layers` out")
    start = Preset.load(config.start_from)
    if not start.tensors or len(start.models) > 1 or bool(start.labels) != labelled:
        kind = "a labelled" if labelled else "an unlabelled"
        raise ZspError(f"`start_from` needs {kind} span parser over one model, and {start.name} is not one")
    return start


class _Student:
    """The parser in training: its model, and the preset that it starts as."""

    def __init__(self, config: TrainConfig, labelled: bool) -> None:
        self._config, self._start = config, None
        if config.start_from:
            start = _preset_to_start_from(config, labelled)
            (model,) = open_models_of(start, {}, "float32")
            assert isinstance(model, LoadedModel)
            self._start, self._base = StoredParser.of(start), start
            if not config.is_frozen:  # the prior reads a frozen encoder's attention, so it cannot stay
                members = tuple(member for member in start.members if member.score == STATES)
                self._base = replace(start, method="span", members=members, weights=(), bias=0.0)
            tuned = apply_changes(model.params, self._start.encoder_changes)
        else:
            name, model = full_name(config.model), load_model(config.model, config.layers or None)
            if config.layers > model.config.layers:
                raise ZspError(f"`layers` is {config.layers}, but {config.model} has {model.config.layers}")
            is_uncased = model.splitter.pieces(["Ferry"]) == model.splitter.pieces(["ferry"])
            letter_case = is_uncased and not config.is_frozen
            options = Options("keep" if labelled else "context", plain_spelling=True, letter_case=letter_case)
            members = (Member(0, model.config.layers, 0, STATES),)
            # Until there are weights to store, any method will do.
            self._base = Preset("vote", (name,), members, options, revisions={name: commit_of(config.model)})
            tuned = with_letter_case(model.params, model.config.width) if letter_case else model.params
        self._model, self.fingerprint = model, fingerprint(model, self._base.depth(0))
        ensemble = Ensemble.of(self._base.members)
        dtype = (
            config.dtype if config.is_frozen else "float32"
        )  # weights that are trained need all their digits
        self.batcher = Batcher([model.with_params(tuned)], ensemble, self._base.options, dtype)

    def training(self, data: TrainingData) -> SpanTraining:
        """Set up the network for these examples' classes, and the task that trains it."""
        config, prior = self._config, member_weights(self._base)
        if self._base.options.punctuation == "keep":
            vocabulary = vocabulary_of(data.examples, self._start.vocabulary if self._start else None)
        else:
            vocabulary = Vocabulary([], [], ["constituency"], [])
        if self._start:
            parser = with_vocabulary(self._start, vocabulary)
        else:
            shape = SpanConfig(
                ((1, self._model.config.width),),
                labels=0,
                tags=0,
                width=config.width,
                span_width=config.span_width,
                dropout=config.dropout,
                recurrent=config.recurrent,
                whole_trees=config.loss == "trees" and bool(vocabulary.labels),
                label_confidence=True,
            )
            sample = word_states(self.batcher, prior, data.examples[:: 1 + len(data.examples) // 100])
            parser = new_parser(shape, vocabulary, [states for states, _ in sample], False, config.seed)
        data.dev = [example for example in data.dev if example.scheme in vocabulary.schemes]

        def score(parser: StoredParser) -> dict[str, float]:
            return dev_scores(self._parse(parser, data.dev), data.dev)

        encoder = (
            FrozenEncoder(self.batcher, prior) if config.is_frozen else TunedEncoder(self.batcher, config)
        )
        if config.is_frozen:  # each variant would have to be encoded and kept
            config = replace(config, variation=0.0)
        return SpanTraining(parser, encoder, data.examples, data.repeats, config, score if data.dev else None)

    def finished(self, parser: StoredParser, data: TrainingData, teachers: Sequence[Preset]) -> Preset:
        """Calibrate the trained parser, and give it its record of what it was trained on."""
        card: dict[str, Any] = {}
        held_out_f1 = None
        if data.dev:
            parser, card["temperature"] = calibrated(parser, data.dev, self._parse)
            trees = self._parse(parser, data.dev)
            card["dev_f1"] = round(dev_scores(trees, data.dev)["f1"], 2)
            held_out_f1 = round(fmean(sentence_f1s(trees, data.dev)), 1)
        hashes = {sentence_hash(example.words) for example in (*data.examples, *data.dev)}
        hashes = hashes.union(*(preset.seen_hashes for preset in (self._base, *teachers)))
        return replace(
            self._preset(parser),
            tuned_on=(*self._base.tuned_on, *data.records),
            held_out_f1=held_out_f1,
            card=card,
            sentence_hashes="".join(sorted(hashes)),
            fingerprints={self._base.models[0]: self.fingerprint},
            name="",
        )

    def _preset(self, parser: StoredParser) -> Preset:
        method = "probe" if self._base.weights else "span"
        return replace(self._base, method=method, settings=parser.settings(), tensors=parser.tensors())

    def _parse(self, parser: StoredParser, examples: Sequence[Example]) -> list[Tree]:
        """Through the preset, so that what is scored is what will be stored."""
        preset = self._preset(parser)
        given: Any = {"models": {preset.models[0]: self._model}, "dtype": self._config.dtype}
        return parse_examples(lambda scheme: Parser.load(preset.in_scheme(scheme), **given), examples)
