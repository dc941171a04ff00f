"""A preset: one versioned JSON file that fixes a parser. No JAX."""

import hashlib
import json
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import safetensors.numpy

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.formats import format_for
from zsp_jax.files.outputs import claim
from zsp_jax.files.reading import StrPath, read_lines
from zsp_jax.files.settings import check_choice
from zsp_jax.files.writing import is_stream
from zsp_jax.held_out import sentence_key
from zsp_jax.parsing.provenance import (
    SUPERVISION,
    Teacher,
    TuningCorpus,
    describe_model_labelled,
    gold_corpora_behind,
)
from zsp_jax.treebanks.gold import PUNCTUATION_MODES, PunctuationMode

# Version 2 adds `settings` and a file of tensors; 3 adds `revisions` and teachers; and 4 adds `fingerprints`,
# tuned encoders, and models' folders relative to the file.
FORMAT_VERSION = 4
PRESET_FILE = "preset.json"  # what a run of training calls its parser
DEFAULT_PRESET = "multi-vote"
SHIPPED = Path(__file__).with_name("presets")

Pooling = Literal["mean", "first", "last"]
POOLINGS = get_args(Pooling)

_NEWER_OPTIONS = ("special_tokens", "plain_spelling", "letter_case")  # since version 4
_LARGEST_WEIGHT = 1e30  # far beyond any real one, and still a float32

# Each method, and how much supervision it is. The first three make head ensembles, and the rest span parsers.
METHODS = {
    "paper": "training-free",
    "vote": "training-free",
    "fit": "few-shot supervised",
    "probe": "supervised",
    "span": "supervised",
}
DEFAULT_METHOD = "vote"
STATES = "states"  # the score of a member that stands for a layer which a span parser reads


class Member(NamedTuple):
    """One span score on one head. `model` counts from 0; `layer` and `head` from 1, with head 0 the mean."""

    model: int
    layer: int
    head: int
    score: str


@dataclass(frozen=True)
class Options:
    """The options of a preset: how it reads sentences and their attention.

    `punctuation` is as for `Parser.load`, and `pooling` as for `arrays.word_attention`. `coo` and
    `right_bias` make the paper's method favour right-branching trees.
    """

    punctuation: PunctuationMode = "remove"
    pooling: Pooling = "mean"
    renormalise: bool = False  # make attention sum to 1 again once the special tokens are gone
    coo: bool = False
    right_bias: float = 0.0
    special_tokens: bool = True  # the model reads the tokens that it expects around a sentence
    plain_spelling: bool = False  # it reads curly marks as straight ones, and capitals as lower case
    letter_case: bool = False  # an uncased model is told how each word was written

    def __post_init__(self) -> None:
        check_choice("punctuation", self.punctuation, PUNCTUATION_MODES)
        check_choice("pooling", self.pooling, POOLINGS)
        for name in ("renormalise", "coo", *_NEWER_OPTIONS):
            if not isinstance(getattr(self, name), bool):
                raise ZspError(f"{name} must be true or false")
        if not isinstance(self.right_bias, int | float) or not 0 <= self.right_bias < math.inf:
            raise ZspError(f"the right bias must be a number of 0 or more, not {self.right_bias!r}")


@dataclass(frozen=True)
class Preset:
    """A stored parser: its method, its models' names, and the members or network tuned on them.

    A method may store `weights` and a `bias`, `settings`, and `tensors`, which get a file of their own.
    `fingerprints` recognises the weights of each model that these were trained on.
    `card` holds the figures that `zsp presets` shows. `revisions` has the commit of each model that came
    from the hub. It goes by name, so that a model put in another's place does not inherit its commit.
    """

    method: str
    models: tuple[str, ...]
    members: tuple[Member, ...]
    options: Options = Options()
    weights: tuple[float, ...] = ()
    bias: float = 0.0
    tuned_on: tuple[TuningCorpus, ...] = ()
    held_out_f1: float | None = None
    card: dict[str, Any] = field(default_factory=dict, compare=False)
    sentence_hashes: str = field(default="", repr=False)
    name: str = field(default="", compare=False)
    settings: dict[str, Any] = field(default_factory=dict, repr=False, hash=False)
    tensors: Mapping[str, np.ndarray] = field(default_factory=dict, compare=False, repr=False)
    revisions: Mapping[str, str] = field(default_factory=dict, hash=False)
    fingerprints: Mapping[str, str] = field(default_factory=dict, hash=False, repr=False)
    _tensors_sha256: str = field(default="", init=False, repr=False)  # stands for them in comparisons

    def __post_init__(self) -> None:
        if self.tensors:
            object.__setattr__(self, "_tensors_sha256", _sha256(_serialized(self.tensors)))
        check_choice("the method", self.method, tuple(METHODS))
        if not self.members or not isinstance(self.models, tuple) or set(map(type, self.models)) != {str}:
            raise ZspError("a preset needs model names and at least one member")
        if not all(map(_is_commit, self.revisions.values())):
            raise ZspError('a revision must be the 40 hex digits of a commit, or ""')
        for part, by_model in (("revisions", self.revisions), ("fingerprints", self.fingerprints)):
            object.__setattr__(
                self, part, {name: by_model[name] for name in self.models if by_model.get(name)}
            )
        if bool(self.tensors) != (METHODS[self.method] == "supervised"):
            raise ZspError(
                f"the method {self.method} {'has no' if self.tensors else 'needs a'} file of weights"
            )
        for member in self.members:
            typed = list(map(type, member)) == [int, int, int, str]
            if not (
                typed and 0 <= member.model < len(self.models) and member.layer >= 1 and member.head >= 0
            ):
                raise ZspError(f"{list(member)} is not a valid [model, layer, head, score]")
        record: list[tuple[object, type]] = [
            (self.sentence_hashes, str),
            (self.card, dict),
            (self.settings, dict),
        ]
        record += [(corpus.trees, int) for corpus in self.tuned_on]
        if not all(isinstance(value, kind) for value, kind in record):
            raise ZspError("its card or its record of the tuning data is damaged")
        expected = len(self.members) if self.method in ("fit", "probe") else 0
        if len(self.weights) != expected or not all(
            abs(x) < _LARGEST_WEIGHT for x in (*self.weights, self.bias)
        ):
            raise ZspError(f"this preset needs {expected} finite weights, each below {_LARGEST_WEIGHT:g}")

    @property
    def supervision(self) -> str:
        """How much it learnt from trees, from "training-free" to "supervised"."""
        own = METHODS[self.method]
        if self.teachers and not self.gold_trees and own != SUPERVISION[0]:
            own = SUPERVISION[1]
        return max([own, *(teacher.supervision for teacher in self.teachers)], key=SUPERVISION.index)

    @property
    def teachers(self) -> list[Teacher]:
        """The parsers that labelled its training text."""
        return list(dict.fromkeys(corpus.teacher for corpus in self.tuned_on if corpus.teacher))

    @property
    def gold_trees(self) -> int:
        """The number of gold trees that it was tuned on, without those behind its `teachers`."""
        return sum(corpus.trees for corpus in self.tuned_on if not corpus.teacher)

    @property
    def model_labelled_trees(self) -> int:
        """The number of its tuning trees that a parser made. A text counts once, however many parsed it."""
        return sum({corpus.sha256: corpus.trees for corpus in self.tuned_on if corpus.teacher}.values())

    def describe_trees(self) -> str:
        """Describe in a phrase the gold and model-labelled trees that it rests on."""
        parts = [f"{self.gold_trees} gold trees"] if self.gold_trees or not self.teachers else []
        return " and ".join([*parts, *describe_model_labelled(self.tuned_on)])

    def as_teacher(self) -> Teacher:
        """Describe it for the record of a student. A run's parser is named after the run's folder."""
        path = Path(self.name)
        name = path.absolute().parent.name if path.name == PRESET_FILE else path.name
        gold = gold_corpora_behind(self.tuned_on)
        return Teacher(name or "an unsaved preset", self.supervision, sum(gold.values()), self.sha256, gold)

    @property
    def sha256(self) -> str:
        """A hash of all that decides the trees. Models count by their names, so pinning one keeps it."""
        options = asdict(self.options)
        for name in _NEWER_OPTIONS:  # unfinished parses hold this hash, so an older preset must keep its own
            if options[name] == getattr(Options, name):
                del options[name]
        parts = [self.method, self.models, self.members, options, self.weights, self.bias]
        if self.settings or self.tensors:
            parts += [self.settings, self._tensors_sha256]
        return _sha256(json.dumps(parts).encode())

    @property
    def digest(self) -> str:
        """A hash like `sha256`, but the same wherever the models' folders are."""
        return replace(self, models=tuple(map(str, range(len(self.models))))).sha256

    @property
    def labels(self) -> list[str]:
        """The phrase labels that its trees can have; none if they are unlabelled."""
        return list(dict.fromkeys(chain.from_iterable(self.settings.get("labels", ()))))

    @property
    def has_function_tags(self) -> bool:
        """Whether it can add function tags, such as -SBJ, to its labels."""
        return bool(self.settings.get("functions"))

    @property
    def language(self) -> str | None:
        """The code of the one language that a shipped preset is for."""
        code = self.name.partition("-")[0]
        return code if code != "multi" and self.name in shipped_presets() else None

    @property
    def files(self) -> list[StrPath]:
        """The paths that parsing with it reads: its own files, and its models' names or folders."""
        return [self.name, *([tensor_file(self.name)] if self.name and self.tensors else []), *self.models]

    def in_scheme(self, scheme: str | None) -> "Preset":
        """Copy a labelled preset, set to the `scheme` "constituency" or "dependency". None keeps it."""
        if scheme is None:
            return self
        if scheme not in self.settings.get("schemes", ()):
            raise ZspError(f"{self.name or 'this preset'} was not trained on {scheme} trees")
        return replace(self, settings=self.settings | {"scheme": scheme})

    def pinned(self, model: int) -> str:
        """Give the name by which to load `models[model]`: NAME@COMMIT, if the commit is recorded."""
        name = self.models[model]
        if name not in self.revisions or os.path.isdir(name):  # a local copy may go by the hub's name
            return name
        return f"{name.partition('@')[0]}@{self.revisions[name]}"

    @property
    def commits(self) -> list[str]:
        """The commit of each of `models`, in order, with "" for a folder or an adapter."""
        return [self.revisions.get(name, "") for name in self.models]

    def depth(self, model: int) -> int:
        """Count the blocks of `models[model]` that must run for the preset's members."""
        return max((member.layer for member in self.members if member.model == model), default=1)

    @property
    def seen_hashes(self) -> set[str]:
        """The `sentence_hash` of each sentence that it was tuned on."""
        return set(re.findall(".{8}", self.sentence_hashes))

    def has_seen(self, sentences: Iterable[Sequence[str]]) -> list[bool]:
        """Say of each of `sentences`, given as words, whether the preset was tuned on it."""
        seen = self.seen_hashes
        return [sentence_hash(words) in seen or _earlier_hash(words) in seen for words in sentences]

    @classmethod
    def load(cls, name: StrPath) -> "Preset":
        """Read the preset that `name` names: a shipped one, or a file. No model is loaded."""
        path = SHIPPED / f"{name}.json" if name in shipped_presets() else Path(name)
        if not path.exists():
            raise ZspError(f"{name} is neither a file nor a shipped preset ({', '.join(shipped_presets())})")
        if (path / PRESET_FILE).is_file():
            raise ZspError(f"{name} is a run's folder; its parser is {path / PRESET_FILE}")
        try:
            stored = json.loads("\n".join(line for _, line in read_lines(path)))
        except json.JSONDecodeError as error:
            raise InputError(path, error.lineno, f"not a preset: invalid JSON ({error.msg})") from None
        except ValueError as error:  # a number of thousands of digits
            raise InputError(path, None, f"not a preset: {str(error).partition(';')[0]}") from None
        except RecursionError:
            raise InputError(path, None, "not a preset: its brackets nest too deeply") from None
        if not isinstance(stored, dict) or "version" not in stored:
            raise InputError(path, None, "not a preset: it has no format version")
        if (version := stored.pop("version")) not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                path, None, f"preset format {version!r} is not 1 to {FORMAT_VERSION}; upgrade zsp-jax"
            )
        try:
            stored |= {
                "models": tuple(models) if isinstance(models := stored["models"], list) else models,
                "members": tuple(Member(*member) for member in stored["members"]),
                "options": Options(**stored.get("options", {})),
                "weights": tuple(stored.get("weights", ())),
                "tuned_on": tuple(map(TuningCorpus.from_dict, stored.get("tuned_on", ()))),
            }
            if isinstance(stored["models"], tuple):
                stored["models"] = tuple(_from_stored_name(name, path) for name in stored["models"])
            for part in ("revisions", "fingerprints"):
                stored[part] = _by_model(stored["models"], stored.get(part, ()))
            if "tensors" in stored:
                stored["tensors"] = _read_tensors(path, **stored["tensors"])
            return cls(**stored, name=str(name))
        except InputError:
            raise
        except KeyError as error:
            raise InputError(path, None, f"not a valid preset: {error} is missing") from None
        except (TypeError, OverflowError, ZspError) as error:
            raise InputError(path, None, f"not a valid preset: {error}") from None

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the preset as JSON. Any tensors go beside it, in a file that ends in .safetensors.

        Args:
            path: The file, whose name ends in .json.
            overwrite: Replace a file that is edited or that zsp did not write.
        """
        format_for(path, ("json",))
        with ExitStack() as stack:  # neither file is replaced until both are written
            stream = stack.enter_context(claim(path, "select", overwrite=overwrite).open())
            weights = None
            if self.tensors:
                content = _serialized(self.tensors)
                weights = _free_tensor_file(path, content)
                stack.enter_context(claim(weights, "select").draft()).write_bytes(content)
            stream.write(self._as_json(Path("-" if is_stream(path) else path), weights))
            stream.flush()

    def write_into(self, draft: Path, final: Path) -> None:
        """Write the preset as `draft`, in a folder that its caller guards and will move to `final`."""
        tensor_file(draft).write_bytes(_serialized(self.tensors))
        draft.write_text(self._as_json(final, tensor_file(final)), encoding="utf-8")

    def _as_json(self, path: Path, weights: Path | None) -> str:
        """A field a line, the long ones last: small, and still easy to read."""
        stored = {
            "version": FORMAT_VERSION,
            "method": self.method,
            "models": [_stored_name(name, path) for name in self.models],
            "revisions": self.commits,
            "fingerprints": [self.fingerprints.get(name, "") for name in self.models],
            "options": asdict(self.options),
            "bias": self.bias,
            "tuned_on": [corpus.to_dict() for corpus in self.tuned_on],
            "held_out_f1": self.held_out_f1,
            "card": self.card,
            "settings": self.settings,
            **({"tensors": {"file": weights.name, "sha256": self._tensors_sha256}} if weights else {}),
            "members": self.members,
            "weights": self.weights,
            "sentence_hashes": self.sentence_hashes,
        }
        lines = [f'"{key}": {json.dumps(value, separators=(",", ":"))}' for key, value in stored.items()]
        return "{\n" + ",\n".join(lines) + "\n}\n"


def names_code(name: str) -> bool:
    """Say whether a model or score is given as module:name, and so is Python code to import."""
    return bool(re.fullmatch(r"[^\W\d][\w.]*:[^\W\d][\w.]*", name)) and not os.path.isdir(name)


def _is_commit(revision: object) -> bool:
    return isinstance(revision, str) and bool(re.fullmatch("([0-9a-f]{40})?", revision))


def _by_model(models: Sequence[str], values: Sequence[str]) -> dict[str, str]:
    if len(values) not in (0, len(models)):
        raise ZspError("each model needs one revision and one fingerprint")
    return dict(zip(models, values, strict=False))


def _stored_name(model: str, preset: Path) -> str:
    """A folder is stored relative to the preset, so that the two can move together and name no user."""
    if not os.path.isabs(model):
        return model
    return f"./{Path(os.path.relpath(model, preset.resolve().parent)).as_posix()}"


def _from_stored_name(model: str, preset: Path) -> str:
    is_relative = isinstance(model, str) and model.startswith("./")
    return os.path.normpath(preset.resolve().parent / model) if is_relative else model


def _free_tensor_file(preset: StrPath, content: bytes) -> Path:
    """Other weights are never replaced, since a renamed or copied preset may still need them."""
    usual = tensor_file(preset)
    if not usual.exists() or (usual.is_file() and usual.read_bytes() == content):
        return usual
    return usual.with_suffix(f".{_sha256(content)[:8]}.safetensors")


def tensor_file(preset: StrPath) -> Path:
    """Name the file beside a preset that usually holds its weights."""
    if str(preset) == "-" or is_stream(preset):
        raise ZspError(f"{preset}: a preset with a file of weights needs a name such as mine.json")
    return Path(f"{os.fspath(preset).removesuffix('.json')}.safetensors")


def _read_tensors(preset: Path, file: str, sha256: str) -> dict[str, np.ndarray]:
    """The file is looked for under the name that it was saved with, and as if renamed with its preset."""
    places = [tensor_file(preset), preset.parent / Path(file).name]
    found = [path for path in places if path.is_file()]
    if not found:
        raise InputError(preset, None, f"its weights are missing: {Path(file).name} must lie beside it")
    for path in found:
        if _sha256(content := path.read_bytes()) == sha256:
            return safetensors.numpy.load(content)
    raise InputError(found[0], None, f"these are not the weights that {preset.name} was saved with")


def _serialized(tensors: Mapping[str, np.ndarray]) -> bytes:
    return safetensors.numpy.save({name: np.array(tensor, order="C") for name, tensor in tensors.items()})


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def shipped_presets() -> list[str]:
    """List the names of the presets that come with the package."""
    return list(_shipped_names())


@cache
def _shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.json"))


def sentence_hash(words: Sequence[str]) -> str:
    """Hash a sentence into eight hex digits, which are the same with or without its punctuation."""
    return _sha256(sentence_key(words).encode(errors="replace"))[:8]


def _earlier_hash(words: Sequence[str]) -> str:
    """As presets before version 4 hold it."""
    return _sha256("".join(filter(str.isalnum, "".join(words))).encode())[:8]
