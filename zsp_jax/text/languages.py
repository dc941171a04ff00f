"""Language codes as people write them, and the choice of the language whose rules split a text."""

import logging
import re
from functools import lru_cache
from typing import NamedTuple

import regex

from zsp_jax.errors import ZspError

_SAMPLE = 3_000  # characters from which a file's language is identified
_PASSAGE_SAMPLE = 120  # and a passage's
_MOST_OF_THE_TEXT = 60  # percent
_UNREADABLE = regex.compile(r"[\p{Cc}\p{Cn}\p{Cs}]")  # CLD2 refuses these
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
# A stop that is not the last, an apostrophe, a colon or hyphen before an ending, or Japanese.
_TELLING_MARK = re.compile(
    r"""[-.!?:'’´`ぁ-ヿ]
    (?: (?<=[.!?])(?!\d|\W*+$) | (?<=['’´`ぁ-ヿ]) | (?<=:)[a-z] | (?<=-)(?:t-|je|tu|il|elle|[nv]ous|ce) )""",
    re.VERBOSE,
)
# A passage with one of these is in its file's language, and need not be identified.
_OWN_WORDS = {
    "de": (" und ", " von ", " auf ", " ist ", " für ", " sich ", " nicht "),
    "en": (" the ", " and ", " that ", " you ", " with ", " this ", " they "),
    "es": (" los ", " las ", " muy "),
    "fr": (" aux ", " dans ", " pour "),
    "it": (" che ", " della ", " gli "),
    "nl": (" het ", " een ", " niet "),
    "pt": (" não ", " uma ", " em "),
    "sv": (" och ", " att ", " är "),
}
_OLD_CODES = {"iw": "he", "jw": "jv", "zh-Hant": "zh"}

_log = logging.getLogger(__name__)


class Language(NamedTuple):
    """A file's language. If it was only identified, a passage that is clearly in another has its own."""

    code: str | None = None
    is_identified: bool = False

    def of(self, passage: str) -> str | None:
        """Return the code of the language whose rules split this passage."""
        if not self.is_identified:
            return self.code
        sample = passage[:_PASSAGE_SAMPLE]
        for word in _OWN_WORDS.get(self.code or "", ()):
            if word in sample:
                return self.code
        if not _may_depend_on_language(passage):
            return self.code
        return identify_language(sample, likely=self.code) or self.code


def choose_language(
    sample: str, given: str | None = None, declared: str | None = None, default: str | None = None
) -> Language:
    """Take the user's language, or else the markup's, the preset's or the sample's, and log which it is."""
    if given:
        return Language(language_code(given))
    if declared:
        language, origin = Language(declared), "as the markup declares"
    elif default:
        language, origin = Language(language_code(default)), "that of the preset"
    else:
        language, origin = Language(identify_language(sample[:_SAMPLE]), True), "identified from the text"
    if _log.isEnabledFor(logging.INFO) and sample.strip():
        if language.code is None:
            _log.info("language: not identified, so general rules split the text")
        else:
            _log.info("language: %s, %s", _spelt_out(language.code), origin)
    return language


def identify_language(text: str, likely: str | None = None) -> str | None:
    """Identify a text's language with CLD2. None if it is too short or too mixed to tell."""
    import pycld2

    if not text.isprintable():
        text = _UNREADABLE.sub(" ", text)
    is_reliable, _, found = pycld2.detect(text, isPlainText=True, hintLanguage=likely)
    _, code, percent, _ = found[0]
    code = _OLD_CODES.get(code, code)
    # The languages with longer codes, such as Scots or Klingon, are nearly always false alarms.
    if not is_reliable or percent < _MOST_OF_THE_TEXT or code == "un" or len(code) != 2:
        return None
    if code == "ja" and likely != "ja" and not _KANA.search(text):
        return None  # it may as well be Chinese
    return code


def language_code(given: str | None) -> str | None:
    """Turn a code as people write it into the one that our rules go by: "de" for DE, de-AT, deu or ger."""
    if not given:
        return None
    code = known_code(given)
    if code is None:
        raise ZspError(f"{given!r} is not a language code such as en, cs or ja")
    return code


@lru_cache(maxsize=256)
def known_code(given: str) -> str | None:
    """Do as `language_code` does, but return None for what is no language's code."""
    import langcodes

    code = re.fullmatch(r"([a-z]{2,3})([-_.@][-\w.@]*)?", given.strip().lower())
    if not code or not langcodes.tag_is_valid(code[1]) or code[1] in ("mis", "mul", "und", "zxx"):
        return None
    return langcodes.Language.get(code[1]).prefer_macrolanguage().language


def _may_depend_on_language(passage: str) -> bool:
    """Identifying a short sentence takes as long as splitting it, and most come out the same either way."""
    return bool(_TELLING_MARK.search(passage)) or any(word in passage for word in ("Im ", " im ", "dont"))


def _spelt_out(code: str) -> str:
    import pycld2

    names = [name for name, theirs in pycld2.LANGUAGES if _OLD_CODES.get(theirs, theirs) == code]
    return f"{names[0].replace('_', ' ').title()} ({code})" if names else code
