"""Check a parser's confidence against how often its brackets are right."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

BAND_EDGES = (0.0, 0.2, 0.4, 0.6, 0.8, 0.9, 0.97, 1.0)


class Judged(NamedTuple):
    """A predicted bracket's confidence, and whether gold has it."""

    confidence: float
    is_right: bool


def calibration_report(brackets: Iterable[Judged]) -> dict[str, Any] | None:
    """Compare the mean confidence with the share of right brackets in each band, all in percent.

    The expected error is the bands' mean gap between the two, weighted by size. None without brackets.
    """
    members: dict[int, list[Judged]] = defaultdict(list)
    for bracket in brackets:
        members[bisect_right(BAND_EDGES[1:-1], bracket.confidence)].append(bracket)
    bands: list[dict[str, Any]] = []
    for number, edges in enumerate(pairwise(BAND_EDGES)):
        if band := members[number]:
            confidence = 100 * sum(bracket.confidence for bracket in band) / len(band)
            right = 100 * sum(bracket.is_right for bracket in band) / len(band)
            bands.append({"band": edges, "brackets": len(band), "confidence": confidence, "right": right})
    if not bands:
        return None
    gaps = sum(row["brackets"] * abs(row["confidence"] - row["right"]) for row in bands)
    return {"bands": bands, "expected_error": gaps / sum(row["brackets"] for row in bands)}
