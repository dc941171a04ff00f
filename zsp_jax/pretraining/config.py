"""The settings of a pretraining run. The defaults are the tagBERT paper's."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.reading import StrPath
from zsp_jax.files.settings import checked_value, load_settings, override
from zsp_jax.models.config import DType
from zsp_jax.training.limits import check_range
from zsp_jax.training.settings import PATH

NAMED_CONFIGS = ("tiny", "small", "base")

_MAY_BE_ZERO = [
    "dropout",
    "attention_dropout",
    "weighted_blocks",
    "tag_weight",
    "tag_noise",
    "steps",
    "longest_warmup",
    "weight_decay",
    "clip_norm",
    "seed",
    "keep_every",
    "steps_per_call",
]
_BELOW_ONE = ("dropout", "attention_dropout", "mask_rate", "tag_noise", "adam_b2")


@dataclass(frozen=True)
class PretrainConfig:
    """The settings of a pretraining run; docs/pretraining.md explains each."""

    width: int = 768
    layers: int = 12
    heads: int = 12
    feed_forward: int = 1536
    max_tokens: int = 512  # rows of the position table
    # A pretrained model's name or folder, whose shape replaces the five above.
    start_from: str = field(default="", metadata=PATH)
    sinusoid_start: bool = False  # begin the position table as sinusoids, which speeds up short runs
    dropout: float = 0.1
    attention_dropout: float = 0.1

    mask_rate: float = 0.15
    tag_block: int = 4  # counted from 1
    weighted_blocks: int = 0  # if set, the tag classifier reads a learned mix of this many lowest blocks
    tag_weight: float = 1.0  # 0 leaves a plain masked language model
    tag_noise: float = 0.01

    batch_size: int = 256  # sentences in a step, over all hosts and microbatches
    epochs: float = 8.0
    steps: int = 0  # if set, instead of epochs
    learning_rate: float = 1e-4
    warmup_steps: int | None = None  # by default a tenth of the run, but at most `longest_warmup`
    weight_decay: float = 0.01
    adam_b2: float = 0.999
    clip_norm: float = 0.0  # 0 is no clipping
    seed: int = 0

    dtype: DType = "float32"  # of the computation; weights are always float32
    microbatches: int = 1  # gradient accumulation
    row_tokens: int = 128  # about how long packed rows are
    packing: bool = True  # otherwise each sentence has a padded row of its own

    log_every: int = 100
    evaluate_every: int = 10_000
    checkpoint_every: int = 2000
    keep_checkpoints: int = 2
    keep_every: int = 0  # if set, a checkpoint at every multiple of it is kept for good

    blocks: Literal["auto", "scan", "unroll"] = "auto"  # a scan compiles faster; auto is that on a TPU
    remat: bool = False  # compute each block again in the backward pass, to save memory
    steps_per_call: int = 0  # of pmap; 0 chooses

    # A treebank on which each evaluation also scores the trees of the current weights, and the heads
    # and method for that. By default every layer's mean attention votes.
    parse_gold: str = field(default="", metadata=PATH)
    parse_preset: str = field(default="", metadata=PATH)

    longest_warmup: int = 10_000
    extends: str = field(default="", compare=False)  # the named config that these settings began as

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = checked_value(setting.name, getattr(self, setting.name), setting.type)
            if setting.type in (int, float):
                check_range(setting.name, value, setting.name in _MAY_BE_ZERO)
        check_range("warmup_steps", self.warmup_steps or 0, may_be_zero=True)
        for name in _BELOW_ONE:
            if getattr(self, name) >= 1:
                raise ZspError(f"{name} must be below 1, not {getattr(self, name)}")
        if self.parse_preset and not self.parse_gold:
            raise ZspError("parse_preset needs a treebank in parse_gold")
        if self.width % self.heads:
            raise ZspError(f"the width, {self.width}, is not a multiple of the {self.heads} heads")

    @property
    def tag_blocks(self) -> tuple[int, ...]:
        return tuple(range(1, self.weighted_blocks + 1)) or (self.tag_block,)

    def updated(self, changes: Mapping[str, Any]) -> "PretrainConfig":
        # Asking for epochs must undo an inherited number of steps, which would otherwise win.
        if "epochs" in changes:
            changes = {"steps": 0, **changes}
        return override(self, changes)

    @classmethod
    def load(cls, name: StrPath) -> "PretrainConfig":
        """A named config, or a TOML file of settings, which may start with `extends = "small"`."""
        path = Path(__file__).with_name("configs") / f"{name}.toml" if name in NAMED_CONFIGS else Path(name)
        if not path.exists():
            raise InputError(name, None, f"no such file, and not one of {', '.join(NAMED_CONFIGS)}")
        named = {parent: partial(cls.load, parent) for parent in NAMED_CONFIGS}
        config = load_settings(path, cls(), named, cls.updated)
        return replace(config, extends=str(name)) if name in NAMED_CONFIGS else config
