"""The proof-net parser's settings. The defaults are the paper's; `quick` converges on a laptop."""

import tomllib
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from zsp_jax.data.files import StrPath, read_lines
from zsp_jax.errors import InputError, ZspError

Settings = TypeVar("Settings", "NetworkConfig", "TrainingConfig")


@dataclass(frozen=True)
class NetworkConfig:
    width: int = 256
    heads: int = 8
    cross_width: int = 768  # all heads of the attention over tokens together
    feed_forward: int = 512
    decoder_layers: int = 3
    linker_layers: int = 1
    link_width: int = 32
    dropout: float = 0.1
    # The paper's decoder has to learn which word it is typing by counting separators, which takes hundreds
    # of epochs. An anchored one is given that word's vector, and attends more to near words than far ones.
    anchored: bool = False

    def __post_init__(self) -> None:
        _check_ranges(self)
        if self.width % 2 or self.width % self.heads or self.cross_width % self.heads:
            raise ZspError("width must be even, and heads must divide both width and cross_width")


@dataclass(frozen=True)
class TrainingConfig:
    network: NetworkConfig = field(default_factory=NetworkConfig)
    encoder_layers: int | None = None  # read this block's output; by default the last one's
    frozen_encoder: bool = False  # if so, it runs once and its outputs are cached
    epochs: int = 505
    batch_size: int = 32
    warmup_epochs: float = 5.0
    # With a peak rate, the schedule is linear down to zero. Without, it is the paper's inverse square root.
    learning_rate: float | None = None
    encoder_rate_factor: float = 0.1
    weight_decay: float = 1e-5
    clip_norm: float = 0.0
    label_smoothing: float = 0.1
    link_weight: float = 0.5
    uniform_loss: bool = False  # weigh all symbols alike and all links alike; see `batches.loss_weights`
    sinkhorn_rounds: int = 5
    max_symbols: int = 100
    evaluate_every: int = 5  # epochs
    seed: int = 0

    def __post_init__(self) -> None:
        _check_ranges(self)


def load_config(name: StrPath) -> TrainingConfig:
    """`paper`, `quick`, or a TOML file that changes the one its `extends` key names (by default `paper`)."""
    named = {"paper": TrainingConfig(), "quick": _quick()}
    if name in named:
        return named[str(name)]
    if not str(name).endswith(".toml"):
        raise ZspError(f"unknown config {str(name)!r}; choose paper, quick or a .toml file")
    try:
        table = tomllib.loads("\n".join(line for _, line in read_lines(name)))
        if (base := str(table.pop("extends", "paper"))) not in named:
            raise ZspError(f"extends must be paper or quick, not {base!r}")
        return _override(named[base], table)
    except InputError:
        raise
    except (tomllib.TOMLDecodeError, ZspError) as error:
        raise InputError(name, None, str(error)) from None


def _quick() -> TrainingConfig:
    network = NetworkConfig(
        width=128,
        heads=4,
        cross_width=128,
        feed_forward=256,
        decoder_layers=2,
        linker_layers=2,
        anchored=True,
    )
    return TrainingConfig(
        network=network,
        encoder_layers=8,
        frozen_encoder=True,
        epochs=5,
        warmup_epochs=0.5,
        learning_rate=2e-3,
        weight_decay=0.1,
        clip_norm=1.0,
        uniform_loss=True,
    )


def _override(settings: Settings, table: dict[str, Any]) -> Settings:
    kinds: dict[str, Any] = {setting.name: setting.type for setting in fields(settings)}
    changes = dict(table)
    for key, value in table.items():
        if key not in kinds:
            raise ZspError(f"unknown setting {key!r}; choose from {', '.join(kinds)}")
        if kinds[key] is NetworkConfig and isinstance(value, dict):
            changes[key] = _override(getattr(settings, key), value)
        elif type(value) is int and isinstance(0.0, kinds[key]):
            changes[key] = float(value)
        elif not isinstance(value, kinds[key]) or isinstance(value, bool) != (kinds[key] is bool):
            raise ZspError(f"{key} cannot be {value!r}")
    return replace(settings, **changes)


def _check_ranges(settings: "NetworkConfig | TrainingConfig") -> None:
    for name, value in vars(settings).items():
        least = 1 if type(value) is int and name != "seed" else 0
        if type(value) in (int, float) and not value >= least:
            raise ZspError(f"{name} must be at least {least}, not {value}")
        if name in ("dropout", "label_smoothing") and value >= 1:
            raise ZspError(f"{name} must be below 1, not {value}")
