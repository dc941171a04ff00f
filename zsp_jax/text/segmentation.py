"""Find the sentences and words of raw text. Words are always exact substrings of it.

sentencex finds sentences. Scripts written without spaces go to ICU's dictionaries, or Japanese to MeCab if
that is installed. Other words follow treebank conventions, which Unicode's own word boundaries do not:
"can't" is two words and "well-known" is one.
"""

import warnings
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

import regex
import sentencex
from icu4py.breakers import WordBreaker

from zsp_jax.errors import ZspWarning
from zsp_jax.trees.tree import Span

# Han, kana, and the scripts of South-East Asia such as Thai, Lao, Khmer and Burmese.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}ーｰﾞﾟ〆]"
_VISIBLE = r"[^\s\x1c-\x1f]"  # all that str.isspace rejects
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}\p{{Cf}}_\ufffd]--{UNSPACED}]"

# Repeats that can fail late are bounded, so that no line takes quadratic time.
_TOKEN = regex.compile(
    rf"""
      (?:https?://|www\.)[{_VISIBLE}--{UNSPACED}--[<>"“”«»()\u3000-\u303f\uff00-\uff65]]{{0,2000}}[a-zA-Z0-9/]
    | [a-zA-Z0-9][a-zA-Z0-9.+_-]{{0,63}}+@[a-zA-Z0-9-]{{1,63}}+(?:\.[a-zA-Z0-9-]{{1,63}}+)+
    | (?P<word>
        (?:(?<!\S)(?:[@\#](?=\p{{L}})|[-−+.](?=\d)))?       # @name, -3, .5
        {_LETTER}++
        (?: (?: [-‐‑'’.·&״׳]                                # well-known, beekeeper's, e.g, AT&T
              | (?<=\d)[,:/](?=\d)                          # 1,000, 10:30, 1/2
              | (?<=\d)[\xa0\u202f](?=\d{{3}})              # 12 500
              | (?<=\p{{Hebrew}})"(?=\p{{Hebrew}}\b)        # Hebrew acronyms
            ) {_LETTER}++
          | \((?:s|es|e|n|en)\)                             # pen(s)
        )*+
        (?:(?P<stop>\.(?!\.)) | -(?=,?\s))?                 # Dr., pre- and post-war
      )
    | (?P<unspaced>{UNSPACED}[{UNSPACED}\p{{M}}]*+)
    | (?<!\S)[:;]-?[()DP](?![^\s.,!?])                      # :-)
    | \.{{2,}} | -{{2,}} | [!?]+ | `` | ''
    | \p{{RI}}{{2}}                                         # a flag
    | {_VISIBLE}(?:\u200d{_VISIBLE}|[\p{{M}}\p{{Emoji_Modifier}}\p{{Cf}}])*+
    """,
    regex.VERBOSE | regex.V1,
)
_LAST_LETTER = regex.compile(r"[\p{L}\p{N}]", regex.REVERSE)
_INITIALS = regex.compile(r"(?:\p{L}\.){2,}")
_ORDINAL_OR_DOTTED = regex.compile(r"\d\d?\.|(?:\p{L}{1,3}\.){2,}")
_QUOTATIVE = regex.compile("(?<=[」』])(?:と|って)")  # a Japanese sentence goes on after what it quotes
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")

# Each pattern ends where a word is cut in two.
_ELISION = r"^(?:[cdjlmnst]|(?:jus|lors|puis|quoi)?qu|un|(?:a|da|de|ne|su|que)ll|quest)['’](?=[aeiouyhœæà-ü])"
_INVERSION = r"^.+?(?=(?:-t)?-(?:je|tu|ils?|elles?|nous|vous|ce)$|-t-on$)"
_CLITIC = r"^.+?(?=(?:n['’]t|['’](?:s|m|d|ll|re|ve))+$)"
_CUTS = {
    language: regex.compile("|".join(patterns), regex.IGNORECASE)
    for language, patterns in {
        None: (_ELISION, _INVERSION, _CLITIC),
        "en": (_CLITIC,),
        "fr": (_ELISION, _INVERSION),
        "it": (_ELISION,),
        "ca": (_ELISION,),
    }.items()
}
_LONGEST_WORD = 100  # characters; anything longer is not searched for clitics
_DICTIONARY_RUN = 1_000  # characters given to a dictionary segmenter at once
_WINDOW, _LOOKAHEAD = 10_000, 1_000  # characters given to sentencex, and those at the end that it sees again


def split_words(sentence: str, language: str | None = None) -> list[str]:
    """The words of a sentence. `language` is a code such as "en"; without one, the rules of all apply."""
    return [sentence[start:end] for start, end in find_words(sentence, language)]


def find_sentences(text: str, language: str | None = None) -> list[Span]:
    """Where sentences lie. They cover all of the text but the white space between them."""
    cuts, start = {0, len(text)}, 0
    # In windows, because sentencex takes quadratic time on some patterns of quotation marks.
    while window := text[start : start + _WINDOW]:
        reach = len(window) if start + _WINDOW >= len(text) else _WINDOW - _LOOKAHEAD
        found = sentencex.get_sentence_boundaries(language or "en", window)
        ends = [start + sentence["end_index"] for sentence in found if 0 < sentence["end_index"] <= reach]
        cuts.update(end for end in ends if not _QUOTATIVE.match(text, end))
        start = ends[-1] if ends and reach < len(window) else start + reach
    return [(start, end) for start, end in pairwise(sorted(cuts)) if text[start:end].strip()]


def find_words(sentence: str, language: str | None = None) -> list[Span]:
    """Where words lie. Every character but white space is in exactly one."""
    last_letter = _LAST_LETTER.search(sentence)
    japanese = language == "ja" or (language is None and _KANA.search(sentence) is not None)
    spans: list[Span] = []
    for token in _TOKEN.finditer(sentence):
        start, end = token.span()
        if token.lastgroup == "unspaced":
            spans += _segment(sentence, start, end, japanese)
        elif token.lastgroup != "word" or token[0].isalnum():
            spans.append((start, end))
        else:
            is_last = last_letter is None or last_letter.end() <= end
            if token["stop"] and not _is_abbreviation(token[0], is_last, language):
                spans += [*_cut_clitics(sentence, start, end - 1, language), (end - 1, end)]
            else:
                spans += _cut_clitics(sentence, start, end, language)
    return spans


def _is_abbreviation(word: str, is_last: bool, language: str | None) -> bool:
    if is_last:  # the sentence needs its full stop, unless that would leave "U.S"
        return bool(_INITIALS.fullmatch(word))
    # An abbreviation is a word after which sentencex would not start a sentence.
    return bool(_ORDINAL_OR_DOTTED.fullmatch(word)) or len(find_sentences(f"so {word} Kim", language)) == 1


def _cut_clitics(text: str, start: int, end: int, language: str | None) -> Iterator[Span]:
    cuts = _CUTS.get(language)
    while cuts and end - start <= _LONGEST_WORD and (cut := cuts.match(text[start:end])):
        yield start, start + cut.end()
        start += cut.end()
        if text[start] == "-":  # "-t-il" stays whole
            break
    yield start, end


def _segment(text: str, first: int, last: int, japanese: bool) -> Iterator[Span]:
    tagger = _load_japanese_tagger() if japanese else None
    for start in range(first, last, _DICTIONARY_RUN):
        run = text[start : min(start + _DICTIONARY_RUN, last)]
        for word in [node.surface for node in tagger(run)] if tagger else WordBreaker(run, "und"):
            yield start, start + len(word)
            start += len(word)


@cache
def _load_japanese_tagger() -> Any:
    try:
        import fugashi
        import ipadic
    except ImportError:
        advice = "Japanese is segmented roughly, by ICU; for better words, pip install fugashi ipadic"
        warnings.warn(advice, ZspWarning, stacklevel=2)
        return None
    return fugashi.GenericTagger(ipadic.MECAB_ARGS)
