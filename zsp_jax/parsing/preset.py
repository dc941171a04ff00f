"""A preset: one versioned JSON file that fixes a parser. No JAX."""

import hashlib
import json
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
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
from zsp_jax.parsing.methods import method_info
from zsp_jax.treebanks.gold import PUNCTUATION_MODES, PunctuationMode

# Version 2 adds `settings` and a file of tensors, and 3 `revisions` and teachers.
# A preset is saved in the lowest version that holds it.
FORMAT_VERSION = 3
DEFAULT_PRESET = "multi-vote"
SHIPPED = Path(__file__).with_name("presets")

Pooling = Literal["mean", "first", "last"]
POOLINGS = get_args(Pooling)

_LARGEST_WEIGHT = 1e30  # far beyond any real one, and still a float32

CONSENSUS = "consensus"  # the teacher that is no preset: the agreement of the model's own heads
# From least to most. A student has at least its teacher's.
SUPERVISION = ("training-free", "trained without trees", "few-shot supervised", "supervised")


class Member(NamedTuple):
    """One span score on one head. `model` counts from 0; `layer` and `head` from 1, with head 0 the mean."""

    model: int
    layer: int
    head: int
    score: str


@dataclass(frozen=True)
class Options:
    """`renormalise` makes rows sum to 1 once special tokens are gone. The last two favour right-branching."""

    punctuation: PunctuationMode = "remove"
    pooling: Pooling = "mean"
    renormalise: bool = False
    coo: bool = False
    right_bias: float = 0.0

    def __post_init__(self) -> None:
        check_choice("punctuation", self.punctuation, PUNCTUATION_MODES)
        check_choice("pooling", self.pooling, POOLINGS)
        if not isinstance(self.renormalise, bool) or not isinstance(self.coo, bool):
            raise ZspError("renormalise and coo must be true or false")
        if not isinstance(self.right_bias, int | float) or not 0 <= self.right_bias < math.inf:
            raise ZspError(f"the right bias must be a number of 0 or more, not {self.right_bias!r}")


@dataclass(frozen=True)
class Teacher:
    """What made a corpus's trees, and how many gold trees lie behind that."""

    name: str
    supervision: str = SUPERVISION[0]
    gold_trees: int = 0
    sha256: str = ""

    def __post_init__(self) -> None:
        check_choice("the teacher's supervision", self.supervision, SUPERVISION)
        if not isinstance(self.gold_trees, int):
            raise ZspError("the teacher's count of gold trees is not a whole number")

    @classmethod
    def of(cls, preset: "Preset") -> "Teacher":
        inherited = sum(teacher.gold_trees for teacher in preset.teachers)
        name = Path(preset.name).name or "an unsaved preset"
        return cls(name, preset.supervision, preset.gold_trees + inherited, preset.sha256)


@dataclass(frozen=True)
class TuningCorpus:
    """A treebank that a preset was tuned on. With a `teacher`, its trees are model-labelled."""

    name: str
    trees: int
    sha256: str
    licence: str = "not stated"
    teacher: Teacher | None = None

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "TuningCorpus":
        return cls(**(stored | {"teacher": Teacher(**stored["teacher"])} if "teacher" in stored else stored))

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True)
class Preset:
    """A method may store `weights` and a `bias`, `settings`, and `tensors`, which get a file of their own.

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
    _tensors_sha256: str = field(default="", init=False, repr=False)  # stands for them in comparisons

    def __post_init__(self) -> None:
        if self.tensors:
            object.__setattr__(self, "_tensors_sha256", _sha256(_serialized(self.tensors)))
        method = method_info(self.method)
        if not self.members or not isinstance(self.models, tuple) or set(map(type, self.models)) != {str}:
            raise ZspError("a preset needs model names and at least one member")
        if not all(map(_is_commit, self.revisions.values())):
            raise ZspError('a revision must be the 40 hex digits of a commit, or ""')
        in_use = {name: self.revisions[name] for name in self.models if self.revisions.get(name)}
        object.__setattr__(self, "revisions", in_use)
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
        expected = len(self.members) if method.weighs_members else 0
        if len(self.weights) != expected or not all(
            abs(x) < _LARGEST_WEIGHT for x in (*self.weights, self.bias)
        ):
            raise ZspError(f"this preset needs {expected} finite weights, each below {_LARGEST_WEIGHT:g}")

    @property
    def supervision(self) -> str:
        own = method_info(self.method).supervision
        if self.teachers and not self.gold_trees and own != SUPERVISION[0]:
            own = SUPERVISION[1]
        return max([own, *(teacher.supervision for teacher in self.teachers)], key=SUPERVISION.index)

    @property
    def teachers(self) -> list[Teacher]:
        return list(dict.fromkeys(corpus.teacher for corpus in self.tuned_on if corpus.teacher))

    @property
    def gold_trees(self) -> int:
        """Those that it was tuned on itself. Each of its `teachers` counts its own."""
        return sum(corpus.trees for corpus in self.tuned_on if not corpus.teacher)

    def describe_trees(self) -> str:
        """All the trees that lie behind it, in a phrase."""
        parts = [f"{self.gold_trees} gold trees"] if self.gold_trees or not self.teachers else []
        for teacher in self.teachers:
            count = sum(corpus.trees for corpus in self.tuned_on if corpus.teacher == teacher)
            origin = f"{teacher.name}, which rests on {teacher.gold_trees or 'no'} gold trees"
            parts.append(f"{count} trees model-labelled by {origin}")
        return " and ".join(parts)

    @property
    def sha256(self) -> str:
        """A hash of all that decides the trees. Models count by their names, so pinning one keeps it."""
        parts = [self.method, self.models, self.members, asdict(self.options), self.weights, self.bias]
        if self.settings or self.tensors:
            parts += [self.settings, self._tensors_sha256]
        return _sha256(json.dumps(parts).encode())

    @property
    def labels(self) -> list[str]:
        """The phrase labels that its trees can have; none if they are unlabelled."""
        return list(dict.fromkeys(chain.from_iterable(self.settings.get("labels", ()))))

    @property
    def files(self) -> list[StrPath]:
        """What parsing with it reads: its own files, and its models' names or folders."""
        return [self.name, *([tensor_file(self.name)] if self.name and self.tensors else []), *self.models]

    def in_scheme(self, scheme: str | None) -> "Preset":
        """The same parser, set to another kind of tree that it was trained on."""
        if scheme is None:
            return self
        if scheme not in self.settings.get("schemes", ()):
            raise ZspError(f"{self.name or 'this preset'} was not trained on {scheme} trees")
        return replace(self, settings=self.settings | {"scheme": scheme})

    def pinned(self, model: int) -> str:
        """The name by which to load that model: NAME@COMMIT, if the commit is recorded."""
        name = self.models[model]
        if name not in self.revisions or os.path.isdir(name):  # a local copy may go by the hub's name
            return name
        return f"{name.partition('@')[0]}@{self.revisions[name]}"

    @property
    def commits(self) -> list[str]:
        """`revisions` as files have them: in the order of `models`, with "" for a folder or an adapter."""
        return [self.revisions.get(name, "") for name in self.models]

    def depth(self, model: int) -> int:
        """How many of that model's blocks the members need."""
        return max((member.layer for member in self.members if member.model == model), default=1)

    @property
    def seen_hashes(self) -> set[str]:
        return set(re.findall(".{8}", self.sentence_hashes))

    def count_seen(self, sentences: Iterable[Sequence[str]]) -> int:
        """How many of these sentences the preset was tuned on."""
        seen = self.seen_hashes
        return sum(sentence_hash(words) in seen for words in sentences)

    @classmethod
    def load(cls, name: StrPath) -> "Preset":
        """A shipped preset by name, or a file."""
        path = SHIPPED / f"{name}.json" if name in shipped_presets() else Path(name)
        if not path.exists():
            raise ZspError(f"{name} is neither a file nor a shipped preset ({', '.join(shipped_presets())})")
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
                "revisions": _read_revisions(stored["models"], stored.get("revisions", ())),
            }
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
        """Any tensors go beside it, in a file of the same name that ends in .safetensors."""
        stored = {"version": FORMAT_VERSION, **asdict(replace(self, tensors={}))}
        del stored["name"], stored["tensors"], stored["_tensors_sha256"]
        stored["tuned_on"] = [corpus.to_dict() for corpus in self.tuned_on]
        stored["revisions"] = self.commits if self.revisions else []
        if not self.revisions and not self.teachers:
            stored["version"] = 2 if self.settings or self.tensors else 1
            del stored["revisions"]
        if not self.settings and not self.tensors:
            del stored["settings"]
        with ExitStack() as stack:  # neither file is replaced until both are written
            format_for(path, ("json",))
            stream = stack.enter_context(claim(path, "select", overwrite=overwrite).open())
            if self.tensors:
                content = _serialized(self.tensors)
                stored["tensors"] = {"file": tensor_file(path).name, "sha256": _sha256(content)}
                weights = claim(tensor_file(path), "select", overwrite=overwrite)
                stack.enter_context(weights.draft()).write_bytes(content)
            # A field a line, the long ones last: small, and still easy to read.
            order = sorted(stored, key=lambda key: key in ("members", "weights", "sentence_hashes"))
            lines = [f'"{key}": {json.dumps(stored[key], separators=(",", ":"))}' for key in order]
            stream.write("{\n" + ",\n".join(lines) + "\n}\n")
            stream.flush()


def names_code(name: str) -> bool:
    """Whether a model or score is given as module:name."""
    return bool(re.fullmatch(r"[^\W\d][\w.]*:[^\W\d][\w.]*", name)) and not os.path.isdir(name)


def _is_commit(revision: object) -> bool:
    return isinstance(revision, str) and bool(re.fullmatch("([0-9a-f]{40})?", revision))


def _read_revisions(models: Sequence[str], commits: Sequence[str]) -> dict[str, str]:
    if len(commits) not in (0, len(models)):
        raise ZspError("each model needs one revision")
    return dict(zip(models, commits, strict=False))


def tensor_file(preset: StrPath) -> Path:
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
    return sorted(path.stem for path in SHIPPED.glob("*.json"))


def sentence_hash(words: Sequence[str]) -> str:
    """Eight hex digits that recognise a sentence, with or without punctuation, but do not give it away."""
    return hashlib.sha256("".join(filter(str.isalnum, "".join(words))).encode()).hexdigest()[:8]
