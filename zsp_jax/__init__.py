"""Zero-shot constituency parsing and syntax-aware BERT pretraining in JAX.

The names here, in `zsp_jax.arrays` and in `zsp_jax.typelogic` are the public API; docs/api.md lists them.
"""

from zsp_jax.lazy import lazy_exports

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
__all__, __getattr__ = lazy_exports(__name__, _EXPORTS)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
