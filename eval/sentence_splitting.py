"""Measure sentence splitting on the `# text` lines of CoNLL-U files.

    python eval/sentence_splitting.py hu=hu_szeged-ud-test.conllu pl=pl_pdb-ud-test.conllu

"Cut" is the share of sentences that come back in pieces when each is given alone. "F1" scores the
boundaries found in running text: a paragraph's sentences joined by spaces, or the whole file's if it marks no
paragraphs. The ends of paragraphs, which any splitter gets right, are not scored.

By default our splitter is scored twice: given the language, and left to identify it.
`--splitter` adds other libraries, which must be installed: sentencex and icu are; pysbd, moses
(sentence-splitter) and blingfire are not. The script uses only public names, so PYTHONPATH can point it at
another release.
"""

import argparse
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path

from zsp_jax import split_sentences

Splitter = Callable[[str, str], list[str]]


def split_zsp(text: str, language: str) -> list[str]:
    return ["".join(sentence.words) for sentence in split_sentences(text, language=language)]


def split_zsp_without_language(text: str, _: str) -> list[str]:
    return ["".join(sentence.words) for sentence in split_sentences(text)]


def split_sentencex(text: str, language: str) -> list[str]:
    import sentencex

    return list(sentencex.segment(language, text))


def split_icu(text: str, language: str) -> list[str]:
    from icu4py.breakers import SentenceBreaker

    return list(SentenceBreaker(text, f"{language}@ss=standard"))


def split_pysbd(text: str, language: str) -> list[str]:
    import pysbd

    return pysbd.Segmenter(language if language in pysbd.languages.LANGUAGE_CODES else "en").segment(text)


def split_moses(text: str, language: str) -> list[str]:
    import sentence_splitter

    try:
        return sentence_splitter.split_text_into_sentences(text, language)
    except sentence_splitter.SentenceSplitterException:  # it has no list for this language
        return sentence_splitter.split_text_into_sentences(text, "en")


def split_blingfire(text: str, _: str) -> list[str]:
    import blingfire

    return blingfire.text_to_sentences(text).split("\n")


SPLITTERS: dict[str, Splitter] = {
    "zsp": split_zsp,
    "zsp-no-language": split_zsp_without_language,
    "sentencex": split_sentencex,
    "icu": split_icu,
    "pysbd": split_pysbd,
    "moses": split_moses,
    "blingfire": split_blingfire,
}


def read_paragraphs(path: Path) -> list[list[str]]:
    paragraphs: list[list[str]] = [[]]
    for line in path.read_text("utf-8").split("\n"):
        if line.startswith(("# newpar", "# newdoc")):
            paragraphs.append([])
        elif line.startswith("# text ="):
            paragraphs[-1].append(line.removeprefix("# text =").strip())
    return [paragraph for paragraph in paragraphs if paragraph]


def inner_boundaries(sentences: list[str]) -> set[int]:
    """Counted in visible characters, since splitters differ in the white space that they keep."""
    ends = list(accumulate(len("".join(sentence.split())) for sentence in sentences))
    return set(ends) - {0, *ends[-1:]}


def wrongly_cut(split: Splitter, paragraphs: list[list[str]], language: str) -> float:
    cut = total = 0
    for paragraph in paragraphs:
        total += len(paragraph)
        cut += sum(bool(inner_boundaries(split(sentence, language))) for sentence in paragraph)
    return 100 * cut / total


def boundary_f1(split: Splitter, paragraphs: list[list[str]], language: str) -> float:
    matched = total = 0
    for paragraph in paragraphs:
        text = ("" if language in ("zh", "ja") else " ").join(paragraph)
        gold, found = inner_boundaries(paragraph), inner_boundaries(split(text, language))
        matched += len(gold & found)
        total += len(gold) + len(found)
    return 200 * matched / total if total else 100.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", metavar="LANGUAGE=FILE")
    parser.add_argument("--splitter", nargs="+", choices=SPLITTERS, default=["zsp", "zsp-no-language"])
    args = parser.parse_args()
    print("language", *(f"{name} cut %\t{name} F1" for name in args.splitter), sep="\t")
    for language, _, path in (file.partition("=") for file in args.files):
        paragraphs = read_paragraphs(Path(path))
        cells = []
        for name in args.splitter:
            cells.append(f"{wrongly_cut(SPLITTERS[name], paragraphs, language):.2f}")
            cells.append(f"{boundary_f1(SPLITTERS[name], paragraphs, language):.2f}")
        print(language, *cells, sep="\t", flush=True)


if __name__ == "__main__":
    main()
