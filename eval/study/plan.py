"""A study's TOML file: which treebanks, models and methods to cross."""

import hashlib
import runpy
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.settings import read_toml
from zsp_jax.parsing.charts.span_scores import SPAN_SCORES
from zsp_jax.parsing.members import TOP_DOWN
from zsp_jax.parsing.preset import Options, Pooling
from zsp_jax.treebanks.gold import Gold, PunctuationMode, read_gold
from zsp_jax.treebanks.reading import ReadOptions
from zsp_jax.trees.scoring import PROTOCOLS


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


@dataclass(frozen=True)
class Plan:
    """Each method lists its scores; the best on dev is used. `scores` maps new ones to "file.py:function"."""

    path: Path
    data: Path
    title: str
    languages: dict[str, Language]
    models: dict[str, Model]
    methods: dict[str, list[str]]
    note: str = ""
    protocol: str = "standard"
    source_language: str = "en"
    top_k: int = 20
    k_sweep: tuple[int, ...] = (1, 2, 3, 5, 10, 20, 30, 50)
    pooling: Pooling = "mean"
    renormalise: bool = False
    scores: dict[str, str] = field(default_factory=dict)
    pooled_languages: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        Options(pooling=self.pooling)
        named = [self.source_language, *self.pooled_languages, *(m.language for m in self.models.values())]
        if unknown := [code for code in named if code is not None and code not in self.languages]:
            raise ZspError(f"there is no [languages.{unknown[0]}] table")
        if self.protocol not in PROTOCOLS:
            raise ZspError(f"the protocol must be one of {', '.join(PROTOCOLS)}")
        if not all(isinstance(k, int) and k > 0 for k in (self.top_k, *self.k_sweep)):
            raise ZspError("top_k and k_sweep must hold positive whole numbers")
        if not self.methods or not all(
            isinstance(scores, list) and scores for scores in self.methods.values()
        ):
            raise ZspError("each method needs a list of scores")
        known = [*TOP_DOWN, *SPAN_SCORES, *self.scores]
        if unknown := [score for score in self.used_scores if score not in known]:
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
    def used_scores(self) -> list[str]:
        return list(dict.fromkeys(score for scores in self.methods.values() for score in scores))

    def languages_of(self, model: str) -> list[str]:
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
    settings = read_toml(path)
    try:
        for table, kind in (("languages", Language), ("models", Model)):
            settings[table] = {name: kind(**entry) for name, entry in settings.get(table, {}).items()}
        return Plan(path, data, **settings)
    except (ValueError, TypeError, AttributeError, ZspError) as error:
        raise InputError(path, None, f"not a valid study: {error}") from None
