"""A study's TOML file: which treebanks, models and methods to cross."""

import hashlib
import runpy
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.settings import read_toml
from zsp_jax.parsing.charts.span_scores import SPAN_SCORES
from zsp_jax.parsing.members import TOP_DOWN, TOP_DOWN_HIDDEN
from zsp_jax.parsing.preset import Options, Pooling
from zsp_jax.treebanks.gold import Gold, PunctuationMode, read_gold
from zsp_jax.treebanks.reading import ReadOptions
from zsp_jax.trees.scoring import PROTOCOLS
from zsp_jax.tuning.heads.paper import TOP_K_CHOICES

# Figure 1's series for the earlier parser: the best single head or layer, read without special tokens.
PREVIOUS_WORK = "Kim et al. (2020)"


@dataclass(frozen=True)
class Language:
    """`dev` and `test` are files or folders below the data folder. `reading` holds options of `read_gold`."""

    dev: str
    test: str
    corpus: str
    licence: str = "not stated"
    punctuation: PunctuationMode = "remove"
    reading: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        known = ["max_words", *(option.name for option in fields(ReadOptions))]
        if unknown := self.reading.keys() - known:
            raise ZspError(f"`reading` takes {', '.join(known)}, not {', '.join(unknown)}")


@dataclass(frozen=True)
class Model:
    """A hub name or folder, or "file.py:function" that returns an adapter. No `language` means all."""

    name: str
    language: str | None = None

    @property
    def is_adapter(self) -> bool:
        """Whether it is the user's code, which gives attention alone and does its own tokenising."""
        return ".py:" in self.name


@dataclass(frozen=True)
class Plan:
    """What a study runs. Dev trees choose one of each method's scores, and one of the sizes in `top_k`.

    `scores` maps new ones to "file.py:function". `previous_work` lists the scores of `PREVIOUS_WORK`.
    """

    path: Path
    data: Path
    title: str
    languages: dict[str, Language]
    models: dict[str, Model]
    methods: dict[str, list[str]]
    note: str = ""
    protocol: str = "standard"
    source_language: str = "en"
    top_k: int | list[int] | tuple[int, ...] = TOP_K_CHOICES
    k_sweep: tuple[int, ...] = (1, 2, 3, 5, 10, 20, 30, 50)
    pooling: Pooling = "mean"
    renormalise: bool = False
    special_tokens: bool = True
    previous_work: Sequence[str] = ()
    scores: dict[str, str] = field(default_factory=dict)
    pooled_languages: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        Options(pooling=self.pooling, renormalise=self.renormalise, special_tokens=self.special_tokens)
        if not self.special_tokens and any(model.is_adapter for model in self.models.values()):
            raise ZspError("`special_tokens` cannot be false for an adapter, which does its own tokenising")
        named = [self.source_language, *self.pooled_languages, *(m.language for m in self.models.values())]
        if unknown := [code for code in named if code is not None and code not in self.languages]:
            raise ZspError(f"there is no [languages.{unknown[0]}] table")
        if self.protocol not in PROTOCOLS:
            raise ZspError(f"the protocol must be one of {', '.join(PROTOCOLS)}")
        if not self.sizes or not all(isinstance(k, int) and k > 0 for k in (*self.sizes, *self.k_sweep)):
            raise ZspError("top_k and k_sweep must hold positive whole numbers")
        if not self.methods or not all(
            isinstance(scores, list) and scores for scores in self.methods.values()
        ):
            raise ZspError("each method needs a list of scores")
        if PREVIOUS_WORK in self.methods or not isinstance(self.previous_work, list | tuple):
            raise ZspError(f"the scores of {PREVIOUS_WORK} go in `previous_work`, as a list")
        known = [*TOP_DOWN, *TOP_DOWN_HIDDEN, *SPAN_SCORES, *self.scores]
        if unknown := [
            score for score in chain(*self.methods.values(), self.previous_work) if score not in known
        ]:
            raise ZspError(f"the score {unknown[0]!r} is not one of {', '.join(known)}")

    def restricted_to(self, codes: Sequence[str]) -> "Plan":
        """The plan for someone who holds only these treebanks. The first stands in for a missing source."""
        return replace(
            self,
            languages={code: self.languages[code] for code in codes},
            models={name: model for name, model in self.models.items() if model.language in (None, *codes)},
            source_language=self.source_language if self.source_language in codes else codes[0],
            pooled_languages=self.pooled_languages if set(self.pooled_languages) <= set(codes) else (),
        )

    @cached_property
    def gold(self) -> dict[tuple[str, str], Gold]:
        """By language and split."""
        return {
            (code, split): read_gold(self.data / path, language.punctuation, split=split, **language.reading)
            for code, language in self.languages.items()
            for split, path in (("dev", language.dev), ("test", language.test))
        }

    @property
    def sizes(self) -> list[int]:
        """The ensemble sizes among which dev trees choose, smallest first."""
        return sorted(self.top_k) if isinstance(self.top_k, list | tuple) else [self.top_k]

    def scores_of(self, model: str, method: str) -> list[str]:
        """List the method's scores that this model can give. An adapter has no hidden states."""
        is_adapter = self.models[model].is_adapter
        if method == PREVIOUS_WORK:
            return [] if is_adapter else list(self.previous_work)
        return [score for score in self.methods[method] if not (is_adapter and score in TOP_DOWN_HIDDEN)]

    def methods_of(self, model: str, language: str) -> list[str]:
        """List the methods that this model runs. The previous work is only in Figure 1's language."""
        methods = [*self.methods, PREVIOUS_WORK] if language == self.source_language else list(self.methods)
        return [method for method in methods if self.scores_of(model, method)]

    def has_special_tokens(self, method: str) -> bool:
        """Say whether models read their special tokens under this method."""
        return self.special_tokens and method != PREVIOUS_WORK

    def languages_of(self, model: str) -> list[str]:
        """List the languages that this model reads."""
        return [code for code in self.languages if self.models[model].language in (None, code)]

    def function(self, reference: str) -> Any:
        """What "file.py:function" names, the file lying beside the plan."""
        file, _, name = reference.rpartition(":")
        defined = runpy.run_path(str(self.path.parent / file))
        if name not in defined:
            raise InputError(self.path.parent / file, None, f"{name} is not defined here")
        return defined[name]

    def fingerprint(self, reference: str) -> str:
        """Something that changes when the code or the local weights behind a name do."""
        if ".py:" in reference:
            source = (self.path.parent / reference.rpartition(":")[0]).read_bytes()
            return f"{reference} {hashlib.sha256(source).hexdigest()}"
        files = sorted(Path(reference).glob("*")) if Path(reference).is_dir() else []
        return " ".join([reference, *(f"{file.stat().st_size}@{file.stat().st_mtime:.0f}" for file in files)])


def read_plan(path: Path, data: Path) -> Plan:
    """Read and check a plan whose treebanks lie below `data`."""
    settings = read_toml(path)
    try:
        for table, kind in (("languages", Language), ("models", Model)):
            settings[table] = {name: kind(**entry) for name, entry in settings.get(table, {}).items()}
        return Plan(path, data, **settings)
    except (ValueError, TypeError, AttributeError, ZspError) as error:
        raise InputError(path, None, f"not a valid study: {error}") from None
