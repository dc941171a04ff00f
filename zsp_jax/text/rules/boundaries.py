"""Find where the sentences of a passage end.

sentencex proposes the ends. It pairs quotation marks and brackets over any distance, so that one stray mark
joins many sentences; it therefore sees the text without them. Rules then correct what it gets wrong on the
dev files of Universal Dependencies, which eval/sentence_splitting.py measures.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise

import regex

from zsp_jax.text.rules.abbreviations import is_abbreviation, is_leading, is_trailing
from zsp_jax.text.rules.english import CLIPPED_AT_START
from zsp_jax.trees.tree import Span

_WINDOW, _LOOKAHEAD = 10_000, 1_000  # characters given to sentencex, and those at the end that it sees again
_CONTEXT = 60  # characters before a stop that the rules look at

# Text with no mark that could end a sentence in any language, but at its end, needs none of the rules.
_ONE_SENTENCE = re.compile(r"""(?=\s*\S)[-\w\s,'"()’‘“”„«»%$€£&/–—]*+[.!?]?["'”’)]?\s*""")
# Quotation marks, brackets and marks of emphasis, but not the apostrophe within a word.
# They are listed for `re`, which scans text several times as fast as `regex` but knows no categories.
_PAIRED = regex.findall(r"""[\p{Ps}\p{Pe}\p{Pi}\p{Pf}"'`<>*_]""", "".join(map(chr, range(0x10000))))
_PAIRED_MARK = re.compile(rf"[{re.escape(''.join(_PAIRED))}](?<![^\W\d_]['’_](?=[^\W\d_]))")
_BETWEEN_PLAIN_WORDS = re.compile(r"(?<=[a-z]{2}\.) [A-Z]")
# What still belongs to a sentence after its stop: closing marks, a footnote, emoji.
_TAIL = regex.compile(
    r"""
    (?: [\p{Pe}\p{Sentence_Terminal}…]
      | (?<=[。！？])[”’]
      | [\p{Pi}\p{Pf}"'*_]++ (?![\p{L}\p{N}])
      | [ \xa0\u202f](?:[»”)]|'') (?![\p{L}\p{N}])
      | \[ \d{1,3} (?:[,–-]\d{1,3})* \]
      | [⁰¹²³⁴-⁹]
      | \p{Extended_Pictographic} | [\p{Emoji_Modifier}\p{RI}\u200d\ufe0f]
    )*+
    """,
    regex.VERBOSE,
)
# The end of a possible sentence, read backwards.
_WORD_AND_STOP = regex.compile(
    r"""
    (?: (?P<before>\S++) \s++ )? \p{P}*+
    (?P<word>[\p{L}\p{M}\p{N}]*+) (?P<stop>[^\p{L}\p{M}\p{N}]*+) $
    """,
    regex.REVERSE | regex.VERBOSE,
)
# The start of a possible sentence: a dash of dialogue, opening marks, and its first character.
_NEXT = regex.compile(r"""\s*+(?P<dash>[-–—]++\s*+)?(?P<open>,,|[\p{Ps}\p{Pi}\p{Pf}"'`]*+)\s?(?P<first>.?)""")
# A Japanese or Korean sentence goes on with a particle after what it quotes.
_QUOTATIVE = regex.compile(
    r"(?<=[」』])(?:と|って)|(?<=[\"”’'])\s?(?:이?라고|하고|고|이?라는|이?라며|하며|며)\b"
)
_ENUMERATOR = regex.compile(r"\s*+(?:\d{1,3}(?:\.\d{1,3})*|[A-Za-z]|[IVX]{1,5}|[ivx]{1,4})\.")  # 2.1. or B.
_SPACES = regex.compile(r"\s*+")
_ROMAN_NUMERAL = regex.compile(r"[IVXLC]{1,7}")

# Languages that write ordinals with a full stop, and the words that show a number to be one.
_BEFORE_ORDINAL = {
    "de": "der die das dem den des am im vom zum zur beim ins ans ein eine einem einen einer eines sein "
    "seine seinem seinen seiner seines ihr ihre ihrem ihren ihrer ihres mein meinem meinen unser unserem "
    "unseren jeder jede jedes jeden jedem als",
    "hu": "a az",
}
_WRITES_ORDINALS = frozenset("bs cs da de et eu fi fo hr hu is lv nb nn no pl sk sl sr tr".split())  # noqa: SIM905

# Ends that sentencex misses: before a number, and after what only looks like an abbreviation.
_FULL_WIDTH_STOP = regex.compile(r"[。！？](?=\d)")
_FOOTNOTE = regex.compile(
    r"""
    [.!?] (?=["”’]?[\d⁰¹²³⁴-⁹]) (?<=\b(\p{L}{2,40})\)?.) ["”’]?
    (?: \d{1,3}(?:[,–-]\d{1,3})* | [⁰¹²³⁴-⁹]+ ) (?=\s++["“]?\p{Lu})
    """,
    regex.VERBOSE,
)
_MISSED_IN_ENGLISH = regex.compile(
    r"""
    \.(?=["”’)]?\s++["“(]?\p{Lu})
    (?: # an ordinary word, unless a number such as IV or S2 follows
        (?<=\b(?:no|art|fig|sat|sun|mar|min|max|ill|pa|ma|me|or|miss|wash|mass|man|is|id|may|op|ave|rep)\.)
        (?!\s++[IVXLC]+\b|\s++\p{Lu}\d)
      | # a letter that is no initial
        (?<=\b(?i:than|am|was|do|did|war)\ I\.)
      | (?<=\b(?i:plan|option|vitamin|type|grade|class|group|model|section|appendix|figure|table|exhibit|
                  hepatitis|point|gate|block|part|phase|size|row|column|letter)
            \ \p{Lu}\.)
      | # any abbreviation, before a word that only begins sentences
        (?<!\b(?:e\.g|i\.e|vs?|cf|viz)\.)
        (?=["”’)]?\s++["“(]?(?:The|This|That|These|Those|There|They|Then|It|Its|We|He|She|You|But|However|
                               If|When|What|Our|My|His|Her|Their|Please|Nobody|Nothing|Everyone|
                               Everybody|Some|Many|Most|After|Now|Why|How)\b[\ ,'’])
    )
    """,
    regex.VERBOSE,
)

_BEFORE_NO_CAPITAL = regex.compile(
    r"\.(?=\s++(?:(?P<digit>\d)|\p{Ll}))(?<=\b(?P<word>\p{L}\p{Ll}{3,40})\)?\.)"
)
# sentencex takes many words of these languages for abbreviations, such as mar, via and top.
_HAS_TOO_MANY_ABBREVIATIONS = ("es", "fr", "it", "nl", "pt")
_BEFORE_A_CAPITAL = regex.compile(r"\.(?=\s++[\"“«¿¡]?\p{Lu})(?<=[\s'’](\p{Ll}{2,9}|\p{Lu}{3,9})\.)")
# In these, a stop after a word that is no known abbreviation ends a sentence even before a small letter.
_FEW_ABBREVIATIONS = (None, "en", "ga", "id", "ms")
# Abbreviations are short, and seldom end in a vowel.
_WHOLE_WORD = regex.compile(r"\p{L}{6,}|\p{L}{3,}[aeiouyäöаеиоуыяі]")

# These are found far quicker than the pairs below.
_OPENING_BRACKET = re.compile(r"[(\[（]")
_OPENING_QUOTE = re.compile(r"""["“„«»‘'”「『](?<![a-z.,!?]['”"])""")
# The brackets of :( and of b) are no halves of a pair, nor are the marks of '90s and 30".
_BRACKETED = regex.compile(
    r"(?<![:;]-?)\([^()]{1,300}+\)(?<![:;]-?\)|\s\w\))|\[[^\[\]]{1,300}+\]|（[^（）]{1,300}+）"
)
_QUOTED = regex.compile(
    rf"""
      (?<![\w.,!?]) ["“„«»‘'”] (?![\s\d]|s-|t\ ) (?!(?<=['‘])(?i:{"|".join(CLIPPED_AT_START.split())})\b)
      [^"“”„«»]{{1,300}}? (?<!\s) ["”“»«’'] (?!\w)
    """
    r"""
    | «\s [^«»]{1,300}+ » | 「[^「」]{1,300}+」 | 『[^『』]{1,300}+』 | (?<=\p{Han}|[：，])“[^“”]{1,300}+”
    """,
    regex.VERBOSE,
)


def find_sentences(text: str, language: str | None = None, known_ends: Sequence[int] = ()) -> list[Span]:
    """Find where sentences lie. They cover all of the text but the white space between them.

    One also ends at each of `known_ends`, which are in rising order.
    """
    if not known_ends and _ONE_SENTENCE.fullmatch(text):
        return [(0, len(text))]
    stops = sorted({*_proposed_stops(text, language), *_missed_stops(text, language)})
    enclosed = _enclosed_stops(text, stops)
    cuts = [0]
    length = len(text.rstrip())
    known = list(reversed(known_ends))
    for stop in stops:
        while known and known[-1] <= stop:
            cuts.append(max(known.pop(), cuts[-1]))
        if stop <= cuts[-1] or stop in enclosed or stop == length:
            continue
        if _is_plain_end(text, cuts[-1], stop, language):
            cuts.append(stop)
            continue
        end = _TAIL.match(text, stop).end()
        if text.startswith(' " ', end) and text.count('"', max(cuts[-1], end - _WINDOW), end) % 2:
            end += 2  # in tokenized text, a space comes before the closing mark
        if not _goes_on(text, cuts[-1], stop, end, language):
            cuts.append(min(end, known[-1]) if known else end)
    cuts += reversed(known)
    return [(start, end) for start, end in pairwise([*cuts, len(text)]) if text[start:end].strip()]


def _proposed_stops(text: str, language: str | None) -> Iterator[int]:
    """The position after each mark at which sentencex ends a sentence."""
    import sentencex

    unpaired = _PAIRED_MARK.sub(" ", text)
    start = 0
    # In windows, because sentencex takes quadratic time on some texts.
    while window := unpaired[start : start + _WINDOW]:
        is_last = start + _WINDOW >= len(text)
        reach = len(window) if is_last else _WINDOW - _LOOKAHEAD
        done = 0
        for sentence in sentencex.get_sentence_boundaries(language or "en", window):
            found = window[sentence["start_index"] : sentence["end_index"]].rstrip()
            if found and sentence["end_index"] <= reach and sentence["boundary_symbol"]:
                done = sentence["end_index"]
                yield start + sentence["start_index"] + len(found)
        start += reach if is_last else done or reach


def _missed_stops(text: str, language: str | None) -> Iterator[int]:
    for stop in () if text.isascii() else _FULL_WIDTH_STOP.finditer(text):
        yield stop.end()
    for footnote in _FOOTNOTE.finditer(text):
        if not is_abbreviation(footnote[1], language):
            yield footnote.end()
    if language in (None, "en"):
        for stop in _MISSED_IN_ENGLISH.finditer(text):
            yield stop.end()
        return
    for stop in _BEFORE_NO_CAPITAL.finditer(text):
        if _is_whole_word(stop["word"], language) or (
            stop["digit"] and not is_abbreviation(stop["word"], language)
        ):
            yield stop.end()
    if language in _HAS_TOO_MANY_ABBREVIATIONS:
        for stop in _BEFORE_A_CAPITAL.finditer(text):
            yield stop.end()


def _enclosed_stops(text: str, stops: list[int]) -> set[int]:
    """The stops within a short aside or quotation that is itself part of a sentence.

    A pair of marks around several stops is a speech, or else no pair at all, and is split like other text.
    """
    enclosed: set[int] = set()
    for pattern, opening_mark in ((_BRACKETED, _OPENING_BRACKET), (_QUOTED, _OPENING_QUOTE)):
        if not (mark := opening_mark.search(text)):
            continue
        for pair in pattern.finditer(text, mark.start()):
            first = bisect_right(stops, pair.start())
            inside = stops[first : bisect_right(stops, pair.end() - 1)]
            if inside and not text[inside[-1] : pair.end() - 1].strip():  # the last one ends the pair
                previous_end = _TAIL.match(text, stops[first - 1]).end() if first else 0
                if _SPACES.fullmatch(text, previous_end, pair.start()):
                    continue  # it holds whole sentences
                inside.pop()
            if len(inside) == 1:
                enclosed.update(inside)
    return enclosed


def _is_plain_end(text: str, start: int, stop: int, language: str | None) -> bool:
    """Whether a full stop stands between an ordinary word and a capital, as most do."""
    if not _BETWEEN_PLAIN_WORDS.match(text, stop):
        return False
    space = text.rfind(" ", max(start + 1, stop - _CONTEXT), stop)
    word = text[space + 1 : stop - 1] if space > 0 else ""
    return word.isalpha() and not is_leading(word, language)


def _goes_on(text: str, start: int, stop: int, end: int, language: str | None) -> bool:
    """Whether the sentence from `start` continues past a stop, whose closing marks reach to `end`."""
    following = _NEXT.match(text, end)
    first = following["first"]
    if not first:
        return True
    if first in ",;:." or _QUOTATIVE.match(text, end) or _ENUMERATOR.fullmatch(text, start, stop):
        return True
    last = _WORD_AND_STOP.search(text, max(start, stop - _CONTEXT), stop)
    word = last["word"]
    if text[stop].isalpha() and (len(word) == 1 and last["stop"] == "." or last["stop"].endswith("..")):
        return True  # within a.C. or well...maybe
    if last["stop"].endswith(("..", "…")) and end > stop and not first.isupper():
        return True  # a quotation that trails off, in a script without capitals too
    if last["stop"] == ".":
        if is_leading(word, language) and end == stop:
            return True
        if is_trailing(word, language) and not first.isupper():
            return True
        if language == "pt" and len(word) == 1 and word.isupper() and end == stop:
            return True  # sentencex knows no Portuguese initials
        if (
            language in _WRITES_ORDINALS
            and end == stop
            and _is_ordinal(word, last["before"], first, language)
        ):
            return True
    if first.islower():
        is_careless = language in _FEW_ABBREVIATIONS or _NEXT.match(text, start)["first"].islower()
        is_careless = is_careless or (last["stop"] == "." and _is_whole_word(word, language))
        return not is_careless or end > stop or bool(following["dash"] or following["open"])
    return False


def _is_whole_word(word: str, language: str | None) -> bool:
    return bool(_WHOLE_WORD.fullmatch(word)) and not is_abbreviation(word, language)


def _is_ordinal(number: str, before: str | None, first_of_next: str, language: str | None) -> bool:
    if not number.isdigit() and not _ROMAN_NUMERAL.fullmatch(number):
        return False
    if first_of_next.islower() or (language == "hu" and first_of_next.isdigit()):
        return True
    if not number.isdigit():
        return language in ("hu", "eu")  # these write the numeral before the name: II. Rákóczi
    return len(number) <= 3 and (before or "").lower() in _BEFORE_ORDINAL.get(language or "", "").split()
