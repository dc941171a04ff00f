"""The trained parser: words to a frame, a frame to links, and both to a proof net."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from scipy.optimize import linear_sum_assignment

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.buckets import locate
from zsp_jax.files.limits import MAX_BEAMS
from zsp_jax.files.reading import StrPath
from zsp_jax.files.versioned import read_any_version, write_json
from zsp_jax.files.writing import whole_file
from zsp_jax.models.huggingface.loading import LoadedModel, load_model
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.models.local_devices import exact_products
from zsp_jax.text.sentences import Sentence, as_sentence
from zsp_jax.tokens.packing import bucket
from zsp_jax.typelogic.nets import Link, ProofNet
from zsp_jax.typelogic.neural.batches import SYMBOLS_PER_TOKEN, Batch, Example, lay_out, lay_out_tokens
from zsp_jax.typelogic.neural.config import NetworkConfig
from zsp_jax.typelogic.neural.decoding import decode
from zsp_jax.typelogic.neural.encoding import Encoded, fingerprint, tokenize, with_states
from zsp_jax.typelogic.neural.frames import Frame
from zsp_jax.typelogic.neural.network import ProofNetwork, Source, sinkhorn
from zsp_jax.typelogic.types import passes_count_check

# Version 1 has no context layers. Versions 1 and 2 have the encoder's absolute path, and other digests.
VERSION = 3
PARSER_FILES = ("parser.json", "parser.safetensors")
_ROW_SYMBOLS = 128
_BATCH_SYMBOLS = 4096
_SYMBOLS_PER_WORD = 6  # the room that decoding gets; a frame takes about four
_SINKHORN_ROUNDS = 10
_CHUNK = 512

Candidates = list[Frame | None]  # a sentence's frames, the likeliest first; None if malformed


class Analysis(NamedTuple):
    """The proof-net parser's result for one sentence.

    `status` is "ok" if there is a net, and otherwise says at which stage the parse failed.
    """

    status: str
    frame: Frame | None = None
    net: ProofNet | None = None


@dataclass(frozen=True)
class ProofNetParser:
    """A parser that gives words their types, and links those into a proof net. Make one with `load`.

    A frame is a sentence's sequence of types. The decoder writes it, and the linker then pairs its atoms.
    """

    config: NetworkConfig
    symbols: tuple[str, ...]
    params: Params
    encoder: LoadedModel
    recipe: dict[str, Any] = field(default_factory=dict)  # the encoder, data and config of its run
    trained_on: frozenset[str] = frozenset()  # the `text_digest` of each training sample

    @classmethod
    def load(cls, folder: StrPath, encoder: StrPath | None = None) -> "ProofNetParser":
        """Load the finished run in `folder`. `encoder` says where its pretrained model is, if it moved."""
        path = Path(folder) / "parser.json"
        if not path.is_file():
            raise InputError(folder, None, "there is no parser.json; has `zsp proofnet train` finished here?")
        _, saved = read_any_version(locate(path), [1, 2, VERSION])
        try:
            recipe, symbols, keys = saved["recipe"], tuple(saved["symbols"]), saved["trained_on"].split()
            config, origin = NetworkConfig(**recipe["config"]["network"]), recipe["encoder"]
            name, layers, expected = origin["name"], origin["layers"], origin["fingerprint"]
            if "path" in origin:
                name = os.path.normpath(Path(folder).resolve() / origin.pop("path"))
            is_local = os.path.isabs(name)
            weights = load_file(path.with_suffix(".safetensors"))
        except (KeyError, TypeError, AttributeError, SafetensorError) as error:
            raise InputError(folder, None, f"the parser's files are damaged ({error!r})") from None
        for array_name, array in weights.items():
            if not np.isfinite(array).all():
                raise InputError(folder, None, f"the parser's files are damaged ({array_name} is not finite)")
        if is_local:
            origin["name"] = Path(name).name  # reports show it
            if not encoder and not os.path.isdir(name):
                cause = (
                    f"the parser's pretrained model is no longer in {name}; say where it is with encoder=DIR"
                )
                raise InputError(folder, None, cause)
        name = str(encoder or name)
        model = load_model(name, layers)
        if fingerprint(model.params) != expected:
            raise InputError(name, None, f"this is not the model that the parser in {folder} started from")
        pretrained = flatten_dict({"encoder": model.params}, sep="/")
        params = jax.device_put(unflatten_dict(pretrained | weights, sep="/"))
        model = replace(model, params=params["encoder"])
        return cls(config, symbols, params["network"], model, recipe, frozenset(keys))

    def parse(
        self, words: Sequence[str] | Sentence, *, constrained: bool = True, exact: bool = True, beam: int = 1
    ) -> Analysis:
        """Parse one sentence's `words` as `parse_all` does, with its `constrained`, `exact` and `beam`."""
        return next(self.parse_all([words], constrained=constrained, exact=exact, beam=beam))

    def parse_all(
        self,
        sentences: Iterable[Sequence[str] | Sentence],
        *,
        constrained: bool = True,
        exact: bool = True,
        beam: int = 1,
    ) -> Iterator[Analysis]:
        """Parse sentences into proof nets. The paper has both `constrained` and `exact` off.

        Args:
            sentences: Lists of words, without punctuation.
            constrained: Decode only well-formed types.
            exact: Take the best one-to-one links where the atoms' own favourites collide.
            beam: Try this many frames, and keep the likeliest that gives a valid net.

        Yields:
            Each sentence's `frame` and `net`, in order, with a `status` that is "ok" or says which stage
                failed.
        """
        stream = (_words_of(sentence, number) for number, sentence in enumerate(sentences, 1))
        while chunk := list(itertools.islice(stream, _CHUNK)):
            tokenized = tokenize(self.encoder, chunk)
            encoded = self.encode([sentence for sentence in tokenized if not self.refusal(sentence)])
            parsed = iter(self.best_nets(encoded, self.frames(encoded, constrained, beam), exact))
            for sentence in tokenized:
                refusal = self.refusal(sentence)
                yield Analysis(refusal) if refusal else next(parsed)

    def refusal(self, sentence: Encoded) -> str | None:
        """Say why the tokenised `sentence` cannot be parsed, or return None if it can."""
        if len(sentence.subwords.ids) > self.encoder.config.max_tokens:
            return "too long for the encoder"
        return None if sentence.words else "no words"

    def encode(self, sentences: Sequence[Encoded]) -> list[Encoded]:
        """Run the encoder, and return the tokenised `sentences` with its states added."""
        return with_states(self.encoder.config, self.encoder.params, sentences)

    def frames(self, sentences: Sequence[Encoded], constrained: bool, beam: int = 1) -> list[Candidates]:
        """Decode the `beam` likeliest frames of each of the encoded `sentences`, `constrained` or not."""
        if not 1 <= beam <= MAX_BEAMS:
            raise ZspError(f"the beam must be from 1 to {MAX_BEAMS}, not {beam}")
        rooms = {}
        for index, (words, subwords, _) in enumerate(sentences):
            rooms[index] = max(_SYMBOLS_PER_WORD * len(words), SYMBOLS_PER_TOKEN * len(subwords.ids))
        frames: list[Candidates] = [[] for _ in sentences]
        for chosen, height, size in _batches(rooms, beam):
            rows = [[sentences[index]] for index in chosen]
            *_, source = lay_out_tokens(rows, height, size // SYMBOLS_PER_TOKEN)
            written = _decode(self.config, self.symbols, size, beam, self.params, source, constrained)
            for row, ids in enumerate(np.asarray(written)[: len(chosen) * beam].tolist()):
                index = chosen[row // beam]
                symbols = [self.symbols[id_] for id_ in ids[1:]]
                frames[index].append(Frame.read(sentences[index].words, symbols))
        return frames

    def best_nets(
        self, sentences: Sequence[Encoded], frames: Sequence[Candidates], exact: bool
    ) -> list[Analysis]:
        """Link the candidate `frames` of each of `sentences`, and keep the first that gives a valid net.

        `exact` is as in `parse_all`. A sentence with no valid net gets the failure of its first frame.
        """
        best: dict[int, Analysis] = {}
        waiting = list(range(len(sentences)))
        for rank in range(max(map(len, frames), default=0)):
            tried = [frames[index][rank] for index in waiting]
            scores = self.link_scores([sentences[index] for index in waiting], tried)
            for index, frame, matrix in zip(waiting, tried, scores, strict=True):
                analysis = analyze(frame, matrix, exact)
                if analysis.net or rank == 0:
                    best[index] = analysis
            waiting = [index for index in waiting if not best[index].net]
        return list(best.values())

    def link_scores(
        self, sentences: Sequence[Encoded], frames: Sequence[Frame | None]
    ) -> list[np.ndarray | None]:
        """Score the possible links in one of `frames` for each of `sentences`.

        Returns:
            Sinkhorn's log-probabilities, [positive atoms, negative atoms], or None for a frame that fails the
            count check.
        """
        examples = {}
        for index, (sentence, frame) in enumerate(zip(sentences, frames, strict=True)):
            if frame and passes_count_check(frame.net().types, frame.goal):
                examples[index] = Example.of(sentence, frame, self.symbols)
        scores: dict[int, np.ndarray] = {}
        for chosen, height, size in _batches({index: example.room for index, example in examples.items()}):
            batch = lay_out([[examples[index]] for index in chosen], height, size)
            matrices = np.asarray(_link(self.config, len(self.symbols), self.params, batch))
            scores.update(zip(chosen, matrices, strict=False))
        return [scores.get(index) for index in range(len(frames))]


def choose_links(frame: Frame, scores: np.ndarray, exact: bool) -> list[Link]:
    """Give a partner for each positive atom. Without `exact`, two may have the same one."""
    links, start = [], 0
    for positives, negatives in frame.link_groups():
        columns: Any = [0]
        if len(positives) > 1:
            block = scores[start : start + len(positives), start : start + len(positives)]
            columns = linear_sum_assignment(block, maximize=True)[1] if exact else block.argmax(axis=1)
            start += len(positives)
        links += [(positive, negatives[column]) for positive, column in zip(positives, columns, strict=True)]
    return links


def analyze(frame: Frame | None, scores: np.ndarray | None, exact: bool) -> Analysis:
    """Link a frame's atoms by their scores, and say whether that gives a proof net."""
    if frame is None:
        return Analysis("malformed types")
    if scores is None:
        return Analysis("count check failed", frame)
    links = choose_links(frame, scores, exact)
    if len({negative for _, negative in links}) < len(links):
        return Analysis("links collide", frame)
    net = frame.net(links)
    return Analysis("ok", frame, net) if net.is_valid() else Analysis("not a proof net", frame)


def save_parser(
    folder: Path, symbols: Sequence[str], trained: Params, recipe: dict[str, Any], trained_on: set[str]
) -> None:
    """Write the weights that were trained. `recipe` says where the others come from."""
    weights = flatten_dict(trained, sep="/")
    with whole_file(folder / "parser.safetensors") as draft:
        draft.write_bytes(save({name: np.ascontiguousarray(array) for name, array in weights.items()}))
    content = {"recipe": recipe, "symbols": list(symbols), "trained_on": " ".join(sorted(trained_on))}
    write_json(locate(folder / "parser.json"), VERSION, content)


def _words_of(sentence: object, number: int) -> Sequence[str]:
    if isinstance(sentence, str):
        raise ZspError(f"sentence {number}: expected a list of words without punctuation, not a string")
    is_empty = isinstance(sentence, list | tuple) and not sentence  # it gets the status "no words"
    return () if is_empty else as_sentence(sentence, number).words


def _batches(rooms: dict[int, int], beams: int = 1) -> Iterator[tuple[list[int], int, int]]:
    """(indices, rows, symbols a row) with a sentence a row. Like lengths go together, to end together."""
    by_size = defaultdict(list)
    for index in sorted(rooms, key=rooms.__getitem__):
        by_size[bucket(rooms[index], [_ROW_SYMBOLS])].append(index)
    for size, indices in by_size.items():
        height = max(1, _BATCH_SYMBOLS // (size * beams))
        for start in range(0, len(indices), height):
            yield indices[start : start + height], height, size


@partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _decode(
    config: NetworkConfig,
    names: tuple[str, ...],
    size: int,
    beams: int,
    params: Params,
    source: Source,
    constrained: Any,
) -> jax.Array:
    with exact_products():
        return decode(ProofNetwork(config, len(names)), params, source, names, size, constrained, beams)


@partial(jax.jit, static_argnums=(0, 1))
def _link(config: NetworkConfig, symbols: int, params: Params, batch: Batch) -> jax.Array:
    network: Any = ProofNetwork(config, symbols).bind({"params": params})
    with exact_products():
        source = network.prepare(batch.source)
        scores = network.link(source, batch.symbols, batch.places, batch.positives, batch.negatives)
    return sinkhorn(scores, jnp.asarray(batch.allowed), _SINKHORN_ROUNDS)
