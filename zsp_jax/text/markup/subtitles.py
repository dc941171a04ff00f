"""The spoken text of SubRip, WebVTT and SubStation subtitles."""

import html
import re
from collections.abc import Iterable, Iterator

from zsp_jax.errors import InputError
from zsp_jax.files.reading import Line, StrPath, join_lines
from zsp_jax.text.languages import identify_language, known_code
from zsp_jax.text.markup.passage import Passage
from zsp_jax.text.rules.line_breaks import is_unfinished

CUE_TIMES = re.compile(r"\s*+(\d+:)?\d+:\d+([,.]\d+)?\s*-->")

_STYLE = re.compile(r"</?[A-Za-z][^<>]{0,200}>|<[\d:.]+>")
_WORD_TIME = re.compile(r"<\d[\d:.]+>")
_DECLARED_LANGUAGE = re.compile(r"\s*+WEBVTT[^\n]*+\n(?:[^\n]++\n){0,9}?Language: *+(\S++)")
_NO_CUE = re.compile(r"(?:NOTE|STYLE|REGION)(?:\s|$)")
_BREAK_WITHIN_A_TURN = re.compile(r"\n(?!\s*[-–—])")
_EXPECTED = "expected a cue, with times such as 00:00:01,000 --> 00:00:02,000"


def subtitle_passages(path: StrPath, lines: Iterable[Line]) -> Iterator[Passage]:
    """Give the cues, and join those that a sentence runs through."""
    source = join_lines(path, lines)
    declaration = _DECLARED_LANGUAGE.match(source)
    declared = known_code(declaration[1]) if declaration else None
    cues = list(_spoken_cues(path, source))
    language = declared or identify_language(" ".join(cues[:100]))
    held: list[str] = []
    for cue in cues:
        if held and not (cue[0].islower() or held[-1].endswith(",") or is_unfinished(held[-1], language)):
            yield Passage(" ".join(held), language=declared)
            held = []
        held.append(cue)
    if held:
        yield Passage(" ".join(held), language=declared)


def _spoken_cues(path: StrPath, source: str) -> Iterator[str]:
    # Automatic captions time each word, and show each line again above the next.
    is_rolling = bool(_WORD_TIME.search(source))
    previous = None
    for cue in _cues(path, source):
        lines = [line for line in map(str.strip, html.unescape(_STYLE.sub("", cue)).split("\n")) if line]
        if is_rolling and lines[:1] == [previous] and not _WORD_TIME.search(cue.strip().partition("\n")[0]):
            del lines[0]
        if lines:
            previous = lines[-1]
            yield _BREAK_WITHIN_A_TURN.sub(" ", "\n".join(lines))


def _cues(path: StrPath, source: str) -> list[str]:
    import pysubs2

    if source.lstrip().startswith("[Script Info]"):
        try:
            events = pysubs2.SSAFile.from_string(source, "ass").get_text_events()
        except (pysubs2.exceptions.Pysubs2Error, ValueError, LookupError) as error:
            raise InputError(path, None, f"these SubStation subtitles are damaged ({error})") from None
    else:
        events = list(pysubs2.SSAFile.from_string(_as_subrip(path, source), "srt", keep_html_tags=True))
    return [event.plaintext for event in events]


def _as_subrip(path: StrPath, source: str) -> str:
    """pysubs2 reads all between two lines of times as speech, so WebVTT's names and notes are taken out."""
    is_vtt = source.lstrip().startswith("WEBVTT")
    lines = [*source.split("\n"), ""]
    kept: list[str] = []
    place = "header" if is_vtt else "between"
    for at, line in enumerate(lines[:-1]):
        is_above_times = bool(CUE_TIMES.match(lines[at + 1]))
        if CUE_TIMES.match(line):
            kept += ["", "0", "00:00:00,000 --> 00:00:00,000"]
            place = "cue"
        elif not line:
            place = "between"
        elif line.isspace() or (is_above_times and (place != "cue" or line.strip().isdigit())):
            continue  # a cue's name or number
        elif place == "cue":
            kept.append(line)
        elif place == "between" and _NO_CUE.match(line):
            place = "note"
        elif place == "between" and kept and not line.strip().isdigit() and "-->" not in line:
            kept.append(line)  # a cue with an empty line in it
        elif place == "between":
            raise InputError(path, at + 1, _EXPECTED)
    return "\n".join([*kept, "", "0"])  # it takes a cue's last number for the next one's
