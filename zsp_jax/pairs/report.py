"""A model's accuracy on minimal pairs, overall and by group, with intervals. No JAX."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from zsp_jax import __version__
from zsp_jax.files.finding import name_shortener
from zsp_jax.pairs.reading import Pair

FORMAT_VERSION = 1
_UNNAMED = "(none)"  # the group of those pairs that name none, where others do


class Accuracy(NamedTuple):
    """The percentage of pairs that are right, its 95% Wilson interval, and the number of pairs."""

    accuracy: float
    interval: tuple[float, float]
    pairs: int

    @classmethod
    def of(cls, is_right: Bool[np.ndarray, " pairs"]) -> "Accuracy":
        """Summarise which of some pairs are right."""
        from scipy.stats import binomtest  # which is slow to import, and every pretraining run imports us

        right, pairs = int(is_right.sum()), len(is_right)
        low, high = binomtest(right, pairs).proportion_ci(method="wilson")
        return cls(100 * right / pairs, (100 * float(low), 100 * float(high)), pairs)


@dataclass(frozen=True, eq=False, repr=False)
class PairReport:
    """A model's results on minimal pairs, which print as a table.

    `scores` holds the log-probabilities of each pair's good and bad sentence, as [pairs, 2].
    """

    pairs: Sequence[Pair]
    scores: Float[np.ndarray, "pairs 2"]
    model: str
    commit: str
    method: str
    dtype: str

    @property
    def is_right(self) -> Bool[np.ndarray, " pairs"]:
        """Tell for each pair whether the good sentence scores strictly higher."""
        return self.scores[:, 0] > self.scores[:, 1]

    @property
    def accuracy(self) -> float:
        """Give the percentage of all pairs that are right."""
        return Accuracy.of(self.is_right).accuracy

    @property
    def ties(self) -> int:
        """Count the pairs whose sentences score the same, as when they differ only in unknown tokens."""
        return int((self.scores[:, 0] == self.scores[:, 1]).sum())

    @property
    def by_phenomenon(self) -> dict[str, Accuracy]:
        """Give each phenomenon's accuracy, or nothing if no pair names one."""
        return self._by([pair.phenomenon for pair in self.pairs])

    @property
    def by_paradigm(self) -> dict[str, Accuracy]:
        """Give each paradigm's accuracy, or nothing if no pair names one."""
        return self._by([pair.paradigm for pair in self.pairs])

    def to_dict(self) -> dict[str, Any]:
        """Give the object that `zsp pairs --json` prints."""
        files = self._files()
        return {
            "version": FORMAT_VERSION,
            **Accuracy.of(self.is_right)._asdict(),
            "ties": self.ties,
            "by_phenomenon": {name: group._asdict() for name, group in self.by_phenomenon.items()},
            "by_paradigm": {name: group._asdict() for name, group in self.by_paradigm.items()},
            "model": self.model,
            "commit": self.commit,
            "method": self.method,
            "dtype": self.dtype,
            "files": list(map(name_shortener(files), files)),
            "zsp-jax": __version__,
        }

    def records(self) -> Iterator[dict[str, Any]]:
        """Give each pair with its two scores, and whether it is right."""
        shorten = name_shortener(self._files())
        for pair, (good, bad) in zip(self.pairs, self.scores.tolist(), strict=True):
            fields = pair._replace(source=shorten(pair.source))._asdict()
            yield fields | {"good_score": good, "bad_score": bad, "right": good > bad}

    def __repr__(self) -> str:
        groups = self.by_phenomenon or self.by_paradigm
        heading = "phenomenon" if self.by_phenomenon else "paradigm" if groups else ""
        rows = [*groups.items(), ("all", Accuracy.of(self.is_right))]
        width = max(len(heading), *(len(name) for name, _ in rows))
        lines = [
            f"{self.model}, {self.method} scoring",
            f"{heading:<{width}}  accuracy    95% interval    pairs",
        ]
        for name, (accuracy, (low, high), pairs) in rows:
            lines.append(f"{name:<{width}}{accuracy:>10.1f}{low:>7.1f} to {high:>5.1f}{pairs:>9,}")
        if self.ties:
            lines.append(f"Ties count as wrong, and there are {self.ties:,}.")
        return "\n".join(lines)

    def _files(self) -> list[str]:
        return list(dict.fromkeys(pair.source for pair in self.pairs if pair.source))

    def _by(self, names: Sequence[str]) -> dict[str, Accuracy]:
        if not any(names):
            return {}
        groups: dict[str, list[bool]] = {}
        for name, is_right in zip(names, self.is_right.tolist(), strict=True):
            groups.setdefault(name or _UNNAMED, []).append(is_right)
        return {name: Accuracy.of(np.array(groups[name])) for name in sorted(groups)}
