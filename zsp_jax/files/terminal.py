"""Keep users' text from steering a terminal. Files and pipes get it exactly as it is."""

import re
from typing import IO

# All controls but the tab and the line feed, and the marks that reorder the text around them.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def spell_out_controls(text: str) -> str:
    """Replace control characters with names such as U+001B, so that they cannot steer a terminal."""
    return _CONTROL.sub(lambda control: f"U+{ord(control[0]):04X}", text)


def write_safely(stream: IO[str], text: str) -> None:
    """Write text, with its control characters spelt out if the stream is a terminal."""
    stream.write(spell_out_controls(text) if _CONTROL.search(text) and stream.isatty() else text)
