"""Words whose full stop does not end a sentence: those that sentencex knows, and those that it lacks."""

from functools import lru_cache

# Those in lower case may be capitalised. These stand before a name or noun, so a sentence goes on.
_LEADING = {
    "en": "ms mr mrs mx messrs prof profs approx cf viz vs incl esp resp eq eqs eqn fig figs ref refs sec "
    "sect ch chap vol vols pp tab suppl ca dept govt rev hon gen col capt lt sgt pres gov",
    "de": "bzw ca evtl ggf inkl zzgl vgl sog dr prof hr fr nr abs bzgl mio mrd st dipl ing geb bspw",
    "hu": "dr ifj id özv pl kb ill ún ld vö prof st szt tel ker krt",
    "pl": "np tzw tj tzn ul al pl prof dr hab inż mgr św ks gen płk ppłk mjr kpt por im ds ws dot pt woj "
    "red zob godz nr art ust poz tel wg min max śp abp bp dyr prez pw "
    "kom nadkom podkom insp podinsp asp sierż mł st",
    "cs": "např tzv tj ing mgr dr prof doc mudr judr sv ul resp popř čl odst",
    "sv": "bl ca dvs resp jfr kl nr st tel fr ev",
    "nl": "dhr mevr mw mr dr drs ds ir ing mgr prof bijv bv ca nr st vs resp incl excl zgn vnl evt vgl",
    "fr": "M mm mme mlle dr pr cf env av st ste mgr bd ex vs",
    "es": "sr sra srta dr dra ud uds pág núm av avda prof lic ing gral ej cf v vs",
    "pt": "sr sra srs dr dra prof profa eng av gen dep ex cf vs",
    "it": "sig sigg dott dr prof ing avv arch geom rag on sen mons gen cav es cfr vs",
    "mt": "onor nru dok dr prof",
    "ru": "ул им проф акад св см",
    "uk": "вул ім проф акад св див",
}
# A sentence goes on after these unless a capital follows.
_TRAILING = {
    "en": "al etc ed eds est no nos min max avg yr yrs hr hrs ft lb lbs oz ext tel jan feb apr aug sept oct "
    "nov dec",
    "de": "usw etc jh jhd tsd str",
    "hu": "stb sz kft rt zrt bt ft o u jan febr márc ápr jún júl aug szept okt nov dec",
    "pl": "r w ok tys mln mld proc zł gr itd itp br ub s str pkt m cm km kg ha",
    "cs": "r str č tis mil mld kč atd apod",
    "sv": "etc osv kr milj s sid",
    "fi": "esim mm jne yms ym tms ns ks vrt huom",
    "ga": "srl lch uimh",
    "id": "dll dsb dst dkk tsb hlm no yg dgn",
    "ms": "dll dsb hlm no",
    "ru": "г гг в вв тыс млн млрд руб с стр",
    "uk": "р рр ст тис млн млрд грн с",
}
LEADING = {language: frozenset(words.split()) for language, words in _LEADING.items()}
TRAILING = {language: frozenset(words.split()) for language, words in _TRAILING.items()}


def is_leading(word: str, language: str | None) -> bool:
    """Tell whether `word`, given without its full stop, stands before a name. MS is an acronym, not Ms."""
    known = LEADING.get(language or "en", frozenset())
    return word in known or (word.lower() in known and not word.isupper())


def is_trailing(word: str, language: str | None) -> bool:
    """Tell whether `word` is an abbreviation that may end a sentence, as etc. may."""
    return word.lower() in TRAILING.get(language or "en", ())


@lru_cache(maxsize=1 << 14)
def is_abbreviation(word: str, language: str | None) -> bool:
    """Tell whether a full stop after `word` belongs to it."""
    if is_leading(word, language) or is_trailing(word, language):
        return True
    import sentencex

    # sentencex does not list its abbreviations, but shows them by not starting a sentence after one.
    return len(sentencex.segment(language or "en", f"so {word}. Kim")) == 1
