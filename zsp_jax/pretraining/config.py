"""The settings of a pretraining run. The defaults are the tagBERT paper's."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.reading import StrPath
from zsp_jax.files.settings import checked_value, load_settings, override
from zsp_jax.models.config import AttentionKernel, DType
from zsp_jax.training.choices import DecayShape, StateSharding
from zsp_jax.training.limits import check_range
from zsp_jax.training.settings import PATH

NAMED_CONFIGS = ("tiny", "small", "base", "modern-tiny", "modern-base")
# A model that a run starts from has its own.
SHAPE_SETTINGS = (
    "architecture",
    "width",
    "layers",
    "heads",
    "feed_forward",
    "local_attention",
    "global_every",
    "sinusoid_start",
)
OPTIMIZER_SETTINGS = (
    "learning_rate",
    "schedule",
    "warmup_steps",
    "longest_warmup",
    "decay_steps",
    "decay_shape",
    "weight_decay",
    "adam_b2",
    "adam_epsilon",
    "clip_norm",
)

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
    max_tokens: int = 512  # the longest sentence or document; in BERT, the rows of the position table
    # A pretrained model's name or folder, a run, or one of its checkpoints. The model keeps its own shape.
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
    pairs: str = field(default="", metadata=PATH)  # minimal pairs that each evaluation also scores

    architecture: Literal["bert", "modernbert"] = "bert"
    local_attention: int = 128  # ModernBERT's window, in tokens: half of them on each side
    global_every: int = 3  # the first block and every this many sees the whole row
    rope_theta: float | None = None  # the global blocks' rotary base; by default the model's own, or 160,000
    mask_whole_words: bool = True

    schedule: Literal["linear", "wsd"] = "linear"  # wsd: warm-up, stable, decay
    longest_warmup: int = 10_000
    decay_steps: int | None = None  # the last ones of a wsd run; by default a tenth
    decay_shape: DecayShape = "linear"
    adam_epsilon: float = 1e-9

    attention: AttentionKernel = "auto"  # dense for short rows; for long ones, splash on a TPU or blocked
    sharding: StateSharding = "none"

    extends: str = field(default="", compare=False)  # the named config that these settings began as

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = checked_value(setting.name, getattr(self, setting.name), setting.type)
            if setting.type in (int, float):
                check_range(setting.name, value, setting.name in _MAY_BE_ZERO)
        for name in ("warmup_steps", "decay_steps", "rope_theta"):
            if getattr(self, name) is not None:
                check_range(name, getattr(self, name), may_be_zero=name != "rope_theta")
        for name in _BELOW_ONE:
            if getattr(self, name) >= 1:
                raise ZspError(f"{name} must be below 1, not {getattr(self, name)}")
        if self.parse_preset and not self.parse_gold:
            raise ZspError("parse_preset needs a treebank in parse_gold")
        if self.width % self.heads:
            raise ZspError(f"the width, {self.width}, is not a multiple of the {self.heads} heads")
        if self.architecture == "modernbert" and self.width // self.heads % 2:
            raise ZspError("rotary positions need an even width for each head")
        if self.attention == "splash" and self.attention_dropout:
            raise ZspError("splash attention has no dropout; set attention_dropout to 0")
        if self.decay_steps is not None and self.schedule != "wsd":
            raise ZspError("decay_steps needs schedule=wsd; a linear schedule decays from the warm-up on")

    @property
    def tag_blocks(self) -> tuple[int, ...]:
        """The blocks, counted from 1, whose outputs the supertag classifier reads."""
        return tuple(range(1, self.weighted_blocks + 1)) or (self.tag_block,)

    def updated(self, changes: Mapping[str, Any]) -> "PretrainConfig":
        """Copy the config with `changes`, a mapping from fields to values. Unknown fields are refused."""
        # Asking for epochs must undo an inherited number of steps, which would otherwise win.
        if "epochs" in changes:
            changes = {"steps": 0, **changes}
        return override(self, changes)

    @classmethod
    def load(cls, name: StrPath) -> "PretrainConfig":
        """Read the config `name`: a named one such as "tiny", or a TOML file, which may extend one."""
        path = Path(__file__).with_name("configs") / f"{name}.toml" if name in NAMED_CONFIGS else Path(name)
        if not path.exists():
            raise InputError(name, None, f"no such file, and not one of {', '.join(NAMED_CONFIGS)}")
        named = {parent: partial(cls.load, parent) for parent in NAMED_CONFIGS}
        config = load_settings(path, cls(), named, cls.updated)
        return replace(config, extends=str(name)) if name in NAMED_CONFIGS else config
