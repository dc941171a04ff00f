"""Find the words of a sentence. They are exact substrings of it.

Scripts written without spaces go to ICU's dictionaries, and Japanese to MeCab. Other
words follow treebank conventions, which Unicode's own word boundaries do not: "can't" is two words and
"well-known" is one.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import regex

from zsp_jax.errors import ZspError
from zsp_jax.text.languages import identify_language, language_code
from zsp_jax.text.rules.abbreviations import is_abbreviation
from zsp_jax.text.rules.english import APOSTROPHES, FUSED_WORDS, first_part_length, with_clipped_words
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
        (?:(?<!\w)['’‘´`](?=[st]-\p{{Lu}}|\d0s\b))?            # 's-Hertogenbosch, '90s
        {_LETTER}++
        (?: (?: [-‐‑'’.·&״׳]                                # well-known, beekeeper's, e.g, AT&T
              | (?<=\p{{L}})[´`‘′](?=\p{{L}})               # an accent typed for an apostrophe
              | (?<=\d)[,:/](?=\d)                          # 1,000, 10:30, 1/2
              | (?<=\p{{Lu}}|\d):(?=[a-zåäö]{{1,6}}\b)        # Finnish EU:n, Swedish S:t
              | (?<=\d)[\xa0\u202f](?=\d{{3}})              # 12 500
              | (?<=\p{{Hebrew}})"(?=\p{{Hebrew}}\b)        # Hebrew acronyms
            ) {_LETTER}++
          | \((?:s|es|e|n|en)\)                             # pen(s)
        )*+
        (?:(?P<stop>\.(?!\.)) | -(?=,?\s))?                 # Dr., pre- and post-war
      )
    | (?P<unspaced>{UNSPACED}[{UNSPACED}\p{{M}}]*+)
    | (?<!\S)[:;]-?[()DP](?![^\s.,!?])                      # :-)
    | \.{{2,}} | -{{2,}} | \#{{2,}} | [!?]+ | `` | ''
    | \p{{RI}}{{2}}                                         # a flag
    | {_VISIBLE}(?:\u200d{_VISIBLE}|[\p{{M}}\p{{Emoji_Modifier}}\p{{Cf}}])*+
    """,
    regex.VERBOSE | regex.V1,
)
_LAST_LETTER = regex.compile(r"[\p{L}\p{N}]", regex.REVERSE)
_INITIALS = regex.compile(r"(?:\p{L}\.){2,}")
_ORDINAL_OR_DOTTED = regex.compile(r"\d\d?\.|[IVXivx]{1,5}\.|(?:\p{L}{1,3}\.){2,}")
_FOOTNOTED = regex.compile(r"(\p{L}{2,})\.[\d,⁰¹²³⁴-⁹-]{1,9}")
_SUFFIX_COLON = regex.compile(r":(?=\p{L})")
# The scripts that may be written without spaces, and the apostrophe that counts as a letter.
_MAY_BE_UNSPACED = re.compile("[ʼ\u0e00-\u1dff\u2e80-\U0010ffff]")
_HIRAGANA = regex.compile(r"\p{Hiragana}")
_UNSPACED = regex.compile(UNSPACED)

# Each pattern ends where a word is cut in two.
_ELISION = (
    r"^(?:[cdjlmnst]|(?:jus|lors|puis|quoi)?qu|un|(?:a|da|de|ne|su|que)ll|quest)['’´`‘′ʼ](?=[aeiouyhœæà-ü])"
)
_INVERSION = r"^.+?(?=(?:-t)?-(?:je|tu|ils?|elles?|nous|vous|ce)$|-t-on$)"
_CLITIC = r"^.+?(?=(?:n['’´`‘′ʼ]t|['’´`‘′ʼ](?:s|m|d|ll|re|ve))+$)"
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
_LONGEST_CACHED = 40  # characters
_COLON_SUFFIXES = (None, "fi", "sv", "se", "et")  # the languages in which EU:n is one word


def split_words(sentence: str, language: str | None = None) -> list[str]:
    """Split `sentence` into a list of words. `language` is a code such as "en", or else is identified."""
    return list(words_and_offsets(sentence, language_code(language) or identify_language(sentence))[0])


def find_words(sentence: str, language: str | None = None, shift: int = 0) -> list[Span]:
    """Find where a sentence's words lie, `shift` characters on."""
    return list(words_and_offsets(sentence, language, shift)[1])


def words_and_offsets(
    sentence: str, language: str | None, shift: int = 0
) -> tuple[tuple[str, ...], tuple[Span, ...]]:
    """Give the words and where they lie, `shift` characters on.

    Every character but white space is in exactly one word.
    Without a language, the rules of English, French and Italian all apply.
    """
    last_letter = _LAST_LETTER.search(sentence)
    letters_end = shift + (last_letter.end() if last_letter else 0)
    is_spaced = sentence.isascii() or not _MAY_BE_UNSPACED.search(sentence)
    japanese = not is_spaced and _needs_mecab(sentence, language)
    is_english = language in (None, "en")
    fused = FUSED_WORDS if is_english else ()
    words: list[str] = []
    spans: list[Span] = []
    start = shift
    # No word has a plain space in it, and most of what lies between two spaces has been seen before.
    for chunk in sentence.split(" "):
        end = start + len(chunk)
        if chunk.isalnum() and (is_spaced or chunk.isascii()) and chunk not in fused:
            words.append(chunk)
            spans.append((start, end))
        elif chunk:
            find = _find_in_short_chunk if len(chunk) <= _LONGEST_CACHED and not japanese else _find_in_chunk
            for first, last in find(chunk, language, japanese, end >= letters_end):
                words.append(chunk[first:last])
                spans.append((start + first, start + last))
        start = end + 1
    if is_english and not APOSTROPHES.isdisjoint(words):
        spans = with_clipped_words(words, spans)
        words = [sentence[start - shift : end - shift] for start, end in spans]
    return tuple(words), tuple(spans)


def _find_in_chunk(chunk: str, language: str | None, japanese: bool, ends_sentence: bool) -> list[Span]:
    last_letter = _LAST_LETTER.search(chunk)
    spans: list[Span] = []
    for token in _TOKEN.finditer(chunk if ends_sentence else chunk + " "):
        start, end = token.span()
        if token.lastgroup == "unspaced":
            spans += _segment(chunk, start, end, japanese)
        elif token.lastgroup != "word" or (
            token[0].isalnum() and token[0].isascii() and token[0] not in FUSED_WORDS
        ):
            spans.append((start, end))
        else:
            is_last = ends_sentence and (last_letter is None or last_letter.end() <= end)
            spans += _divide_word(chunk, token, is_last, language)
    return spans


_find_in_short_chunk = lru_cache(maxsize=1 << 16)(_find_in_chunk)


def _divide_word(chunk: str, token: regex.Match[str], is_last: bool, language: str | None) -> list[Span]:
    """Take off what the pattern let a word keep: a full stop, a footnote's number, clitics."""
    start, end = token.span()
    rest: list[Span] = []
    footnoted = _FOOTNOTED.fullmatch(token[0]) if is_last else None
    if token["stop"] and not _keeps_its_stop(token[0], is_last, language):
        end, rest = end - 1, [(end - 1, end)]
    elif footnoted and not is_abbreviation(footnoted[1], language):
        stop = start + footnoted.end(1)
        end, rest = stop, [(stop, stop + 1), (stop + 1, end)]
    if language not in _COLON_SUFFIXES and (colon := _SUFFIX_COLON.search(chunk, start, end)):
        end, rest = colon.start(), [colon.span(), (colon.end(), end), *rest]
    return [*_cut_clitics(chunk, start, end, language), *rest]


def _keeps_its_stop(word: str, is_last: bool, language: str | None) -> bool:
    if is_last:  # the sentence needs its full stop, unless that would leave "U.S"
        return bool(_INITIALS.fullmatch(word))
    if _ORDINAL_OR_DOTTED.fullmatch(word) or (language == "hu" and word[:-1].isdigit()):
        return True
    return len(word) <= _LONGEST_WORD and is_abbreviation(word[:-1], language)


def _cut_clitics(text: str, start: int, end: int, language: str | None) -> Iterator[Span]:
    if first_part := first_part_length(text[start:end], language):
        yield from ((start, start + first_part), (start + first_part, end))
        return
    cuts = _CUTS.get(language)
    while cuts and end - start <= _LONGEST_WORD and (cut := cuts.match(text[start:end])):
        yield start, start + cut.end()
        start += cut.end()
        if text[start] == "-":  # "-t-il" stays whole
            break
    yield start, end


def _segment(text: str, first: int, last: int, japanese: bool) -> Iterator[Span]:
    from icu4py.breakers import WordBreaker

    tagger = _load_japanese_tagger() if japanese else None
    for start in range(first, last, _DICTIONARY_RUN):
        run = text[start : min(start + _DICTIONARY_RUN, last)]
        for word in [node.surface for node in tagger(run)] if tagger else WordBreaker(run, "und"):
            yield start, start + len(word)
            start += len(word)


def _needs_mecab(sentence: str, language: str | None) -> bool:
    """ICU cuts Japanese verbs to pieces, so it is left only the odd name within another language."""
    if language != "ja" and not _HIRAGANA.search(sentence):
        return False
    if _load_japanese_tagger() is not None:
        return True
    if len(_UNSPACED.findall(sentence)) > len(sentence) / 2:
        raise ZspError("splitting Japanese into words needs MeCab: pip install 'zsp-jax[ja]'")
    return False


@cache
def _load_japanese_tagger() -> Any:
    try:
        import fugashi
        import ipadic
    except ImportError:
        return None
    return fugashi.GenericTagger(ipadic.MECAB_ARGS)
