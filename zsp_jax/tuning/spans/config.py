"""The settings of training a span parser. No JAX."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from zsp_jax.errors import ZspError
from zsp_jax.files.settings import check_choice
from zsp_jax.models.config import DTYPES, DType
from zsp_jax.training.limits import check_range
from zsp_jax.training.settings import PATH

Loss = Literal["trees", "spans"]
Targets = Literal["probabilities", "trees"]


@dataclass(frozen=True)
class TrainConfig:
    """The settings of `train_parser`. Name either a pretrained `model` or a preset to `start_from`."""

    model: str = field(default="", metadata=PATH)
    start_from: str = field(default="", metadata=PATH)
    layers: int = 0  # of the model's, the lowest so many are kept; 0 keeps all
    frozen_layers: int = 0  # of those, the lowest so many stay as they are, and need no backward pass
    rank: int = 32  # of the adapters on every matrix of the blocks; 0 freezes the encoder
    full: bool = False  # tune the blocks themselves instead
    loss: Loss = "trees"  # a CRF over whole trees, or each span judged alone
    targets: Targets = "probabilities"  # what is learnt from a teacher that has span probabilities
    epochs: float = 4.0
    steps: int = 0  # if set, it decides the length instead
    min_steps: int = 100  # however few the trees
    batch_tokens: int = 1024  # over all devices
    row_tokens: int = 64
    learning_rate: float = 2e-3  # of the network on top of the encoder
    encoder_rate: float = 0.0  # 0 chooses: 5e-4 for adapters, and 1e-4 for whole blocks
    classifier_rate: float = 0.0  # of the output layers for labels and tags; 0 is `learning_rate`
    warmup: float = 0.05  # as a share of the steps
    weight_decay: float = 0.01
    dropout: float = 0.1
    encoder_dropout: float = 0.05
    variation: float = 1.0  # scales how often case and punctuation are varied
    width: int = 384
    span_width: int = 256
    recurrent: bool = False  # put two BiLSTMs on the encoder
    dtype: DType = "float32"
    microbatches: int = 1
    log_every: int = 100
    evaluate_every: int = 0  # 0 evaluates four times
    checkpoint_every: int = 500
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("dtype", self.dtype, DTYPES)
        check_choice("loss", self.loss, get_args(Loss))
        check_choice("targets", self.targets, get_args(Targets))
        positive = (
            "epochs",
            "batch_tokens",
            "row_tokens",
            "learning_rate",
            "width",
            "span_width",
            "microbatches",
        )
        for name, value in vars(self).items():
            if isinstance(value, int | float) and not isinstance(value, bool):
                check_range(name, value, may_be_zero=name not in positive)
        if max(self.warmup, self.dropout, self.encoder_dropout) >= 1:
            raise ZspError("warmup, dropout and encoder_dropout must be below 1")

    @property
    def is_frozen(self) -> bool:
        """Whether the encoder stays as it is."""
        return not self.rank and not self.full
