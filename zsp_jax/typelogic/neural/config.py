"""The proof-net parser's settings. The defaults are the paper's; the other named ones suit a laptop."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from zsp_jax.errors import ZspError
from zsp_jax.files.reading import StrPath
from zsp_jax.files.settings import load_settings
from zsp_jax.models.config import DType

_MOST = {
    **dict.fromkeys(("width", "cross_width", "link_width", "context_width"), 4_096),
    **dict.fromkeys(("decoder_layers", "linker_layers", "context_layers"), 48),
    "feed_forward": 16_384,
    "sinkhorn_rounds": 1_000,
    "seed": 2**63 - 1,
}
_MOST_OF_OTHERS = 1_000_000
_MAY_BE_ZERO = ("seed", "context_layers", "frozen_blocks")


@dataclass(frozen=True)
class NetworkConfig:
    """The shape of the proof-net parser's decoder and linker."""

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
    # Before its last layer, the decoder points at the word that the next atom is linked to, and reads it.
    pointer: bool = False
    # BiLSTMs over the encoder's output. They learn part of what fine-tuning would, for less.
    context_layers: int = 0
    context_width: int = 256

    def __post_init__(self) -> None:
        _check_ranges(self)
        if self.width % 2 or self.width % self.heads or self.cross_width % self.heads:
            raise ZspError("width must be even, and heads must divide both width and cross_width")
        if self.context_width % 2:
            raise ZspError("context_width must be even")


@dataclass(frozen=True)
class TrainingConfig:
    """The settings of training a proof-net parser."""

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
    pointer_weight: float = 0.2
    # A further loss for a tuned encoder: a linear layer names each word's whole type, if it is a common one.
    type_weight: float = 0.0
    type_classes: int = 1000
    uniform_loss: bool = False  # weigh all symbols alike and all links alike; see `batches.loss_weights`
    sinkhorn_rounds: int = 5
    max_symbols: int = 100
    evaluate_every: int = 5  # epochs
    seed: int = 0
    # Two ways to tune an encoder for less. Its weights stay float32, and so does all evaluation.
    frozen_blocks: int = 0  # the lowest ones
    tuning_dtype: DType = "float32"
    extends: str = field(default="paper", compare=False)  # the named config that these settings began as

    def __post_init__(self) -> None:
        _check_ranges(self)
        if self.type_weight and self.frozen_encoder:
            raise ZspError("type_weight teaches the encoder, so it cannot go with frozen_encoder")


def load_config(name: StrPath) -> TrainingConfig:
    """Load the settings for training a proof-net parser.

    Args:
        name: "paper", "quick", "recurrent", "tuned" or "large"; or a TOML file that changes the one that it
            `extends`, which is by default "paper".

    Returns:
        The config, for `train`.
    """
    named: dict[str, Callable[[], TrainingConfig]] = {
        "paper": TrainingConfig,
        "quick": _quick,
        "recurrent": _recurrent,
        "tuned": _tuned,
        "large": _large,
    }
    if name in named:
        return named[str(name)]()
    if not str(name).lower().endswith(".toml"):
        raise ZspError(f"unknown config {str(name)!r}; choose {', '.join(named)} or a .toml file")
    return load_settings(name, TrainingConfig(), named)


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
        extends="quick",
    )


def _recurrent() -> TrainingConfig:
    quick = _quick()
    network = replace(quick.network, context_layers=2, linker_layers=1, dropout=0.05)
    return replace(
        quick,
        network=network,
        encoder_layers=7,
        epochs=4,
        warmup_epochs=0.2,
        learning_rate=3e-3,
        extends="recurrent",
    )


def _tuned() -> TrainingConfig:
    quick = _quick()
    return replace(
        quick,
        network=replace(quick.network, linker_layers=1, dropout=0.05),
        frozen_encoder=False,
        frozen_blocks=3,
        tuning_dtype="bfloat16",
        encoder_rate_factor=0.075,
        epochs=3,
        extends="tuned",
        warmup_epochs=0.2,
    )


def _large() -> TrainingConfig:
    tuned = _tuned()
    network = replace(
        tuned.network, width=256, cross_width=256, feed_forward=512, decoder_layers=3, pointer=True
    )
    return replace(
        tuned,
        network=network,
        encoder_layers=9,
        frozen_blocks=4,
        learning_rate=1.5e-3,
        encoder_rate_factor=0.12,
        max_symbols=140,
        type_weight=0.1,
        extends="large",
    )


def _check_ranges(settings: "NetworkConfig | TrainingConfig") -> None:
    for name, value in vars(settings).items():
        least = 1 if type(value) is int and name not in _MAY_BE_ZERO else 0
        if type(value) in (int, float) and not value >= least:
            raise ZspError(f"{name} must be at least {least}, not {value}")
        most = _MOST.get(name, _MOST_OF_OTHERS)
        if type(value) in (int, float) and value > most:
            raise ZspError(f"{name} must be from {least} to {most:,}, not {value}")
        if name in ("dropout", "label_smoothing") and value >= 1:
            raise ZspError(f"{name} must be below 1, not {value}")
