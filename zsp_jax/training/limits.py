"""The largest values of the training commands' options. docs/limits.md explains them."""

from zsp_jax.errors import ZspError

MAX_WORD_CHARACTERS = 1_000  # in a corpus; a longer word is cut

_LARGEST = {
    "width": 32_768,
    "layers": 1_000,
    "weighted_blocks": 1_000,
    "heads": 1_024,
    "feed_forward": 262_144,
    "max_tokens": 65_536,
    "row_tokens": 8_192,
    "vocab_size": 4_000_000,
    "batch_size": 1_048_576,
    "microbatches": 4_096,
    "steps_per_call": 1_024,
    "epochs": 1_000_000,
    "seeds": 1_000,
    "steps": 2_000_000_000,  # a step's number is an int32
    "warmup_steps": 2_000_000_000,
    "decay_steps": 2_000_000_000,
}


def check_range(name: str, value: float, may_be_zero: bool = False) -> None:
    """Refuse an option before anything is allocated for it. One that is not listed must fit an int64."""
    largest = _LARGEST.get(name, 2**63 - 1)
    if not (0 < value <= largest or (may_be_zero and value == 0)):
        lowest = "at least 0" if may_be_zero else "above 0"
        raise ZspError(f"{name} must be {lowest} and at most {largest:,}, not {value}")
