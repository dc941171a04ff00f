"""The settings of a pretraining run. The defaults are the tagBERT paper's."""

import difflib
import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from zsp_jax.data.files import StrPath, read_lines
from zsp_jax.errors import InputError, ZspError

NAMED_CONFIGS = ("tiny", "small", "base")
DTYPES = ("float32", "bfloat16")


@dataclass(frozen=True)
class PretrainConfig:
    width: int = 768
    layers: int = 12
    heads: int = 12
    feed_forward: int = 1536
    max_tokens: int = 512  # rows of the position table
    start_from: str = ""  # a pretrained model's name or folder, whose shape replaces the five above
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
    warmup_steps: int = 10_000
    weight_decay: float = 0.01
    adam_b2: float = 0.999
    clip_norm: float = 0.0  # 0 is no clipping
    seed: int = 0

    dtype: str = "float32"  # of the computation; weights are always float32
    microbatches: int = 1  # gradient accumulation
    row_tokens: int = 128  # about how long packed rows are
    packing: bool = True  # otherwise each sentence has a padded row of its own

    log_every: int = 100
    evaluate_every: int = 10_000
    checkpoint_every: int = 2000
    keep_checkpoints: int = 2

    def __post_init__(self) -> None:
        may_be_zero = ("dropout", "attention_dropout", "weighted_blocks", "tag_weight", "tag_noise", "steps")
        may_be_zero += ("warmup_steps", "weight_decay", "clip_norm", "seed")  # type: ignore[assignment]
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if type(value) not in ((int, float) if field.type is float else (field.type,)):
                raise ZspError(f"{name} must be of type {type(field.default).__name__}, not {value!r}")
            lowest = "at least 0" if name in may_be_zero else "above 0"
            if field.type in (int, float) and not (
                0 < value < math.inf or value == 0 and name in may_be_zero
            ):
                raise ZspError(f"{name} must be {lowest}, not {value}")
        for name in ("dropout", "attention_dropout", "mask_rate", "tag_noise", "adam_b2"):
            if getattr(self, name) >= 1:
                raise ZspError(f"{name} must be below 1, not {getattr(self, name)}")
        if self.width % self.heads:
            raise ZspError(f"the width, {self.width}, is not a multiple of the {self.heads} heads")
        if self.dtype not in DTYPES:
            raise ZspError(f"dtype must be {' or '.join(DTYPES)}, not {self.dtype!r}")

    @property
    def tag_blocks(self) -> tuple[int, ...]:
        return tuple(range(1, self.weighted_blocks + 1)) or (self.tag_block,)

    def updated(self, changes: Mapping[str, Any]) -> "PretrainConfig":
        known = [field.name for field in fields(self)]
        for name in changes:
            if name not in known:
                hint = "".join(
                    f"; did you mean {near}?" for near in difflib.get_close_matches(name, known, 1)
                )
                raise ZspError(f"unknown setting {name!r}{hint}")
        # Asking for epochs must undo an inherited number of steps, which would otherwise win.
        return replace(self, **{**({"steps": 0} if "epochs" in changes else {}), **changes})

    @classmethod
    def load(cls, name: StrPath) -> "PretrainConfig":
        """A named config, or a TOML file of settings, which may start with `extends = "small"`."""
        path = Path(__file__).with_name("configs") / f"{name}.toml" if name in NAMED_CONFIGS else Path(name)
        if not path.exists():
            raise InputError(name, None, f"no such file, and not one of {', '.join(NAMED_CONFIGS)}")
        text = "\n".join(line for _, line in read_lines(path))
        try:
            settings = tomllib.loads(text)
            parent = settings.pop("extends", None)
            if parent not in (None, *NAMED_CONFIGS):
                raise ZspError(f"extends must be one of {', '.join(NAMED_CONFIGS)}, not {parent!r}")
            return (cls.load(parent) if parent else cls()).updated(settings)
        except (tomllib.TOMLDecodeError, ZspError) as error:
            raise InputError(path, None, str(error)) from None
