"""Zero-shot constituency parsing and syntax-aware BERT pretraining in JAX.

The names here, and those of `zsp_jax.arrays`, are the public API; docs/api.md describes them.
Each is imported on first use, so that the command line starts without JAX.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "errors": ("InputError", "ZspError", "ZspWarning"),
    "trees.tree": ("Tree",),
    "data.sentences": ("read_sentences", "split_sentences"),
    "data.text": ("split_words",),
    "data.output": ("write_parses", "write_report"),
    "data.treebanks": ("read_trees",),
    "data.gold": ("read_gold",),
    "evaluation": ("Evaluation", "evaluate"),
    "models.encoder": ("Encoder",),
    "models.loading": ("load_model",),
    "parsing.attention": ("AttentionSource", "PrecomputedAttention"),
    "parsing.parser": ("Parser",),
    "parsing.preset": ("Options", "Preset", "shipped_presets"),
    "parsing.selection": ("select",),
    "training.config": ("PretrainConfig",),
    "training.prepare": ("PrepareOptions", "prepare"),
    "training.pretrain": ("pretrain",),
    "training.export": ("export_run",),
    "training.finetune": ("FinetuneConfig", "finetune"),
    "data.tagged": ("Layout",),
    "training.tagging_data": ("load_splits", "read_splits"),
    "training.tagger": ("Tagger",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
