"""Language codes, as people write them."""

import re
import warnings
from functools import lru_cache

from zsp_jax.errors import ZspError, ZspWarning


def language_code(given: str | None) -> str | None:
    """The code that our rules go by: "de" for DE, de-AT, de_DE.UTF-8, deu or ger. None if it is unknown."""
    if not given:
        return None
    code = known_code(given)
    if code is None:
        message = (
            f"{given!r} is no language's code, so the rules of all apply; codes are such as en, cs or ja"
        )
        warnings.warn(message, ZspWarning, stacklevel=1)
    return code


@lru_cache(maxsize=256)
def known_code(given: str) -> str | None:
    import langcodes  # its tables take a while to load

    code = re.fullmatch(r"([a-z]{2,3})([-_.@][-\w.@]*)?", given.strip().lower())
    if not code:
        raise ZspError(f"{given!r} is not a language code such as en, fr or ja")
    if not langcodes.tag_is_valid(code[1]):
        return None
    return langcodes.Language.get(code[1]).prefer_macrolanguage().language
