"""Convert the treebanks of all languages, and take a balanced sample of each in each scheme."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random
from typing import NamedTuple, TypeVar

from zsp_jax import read_trees
from zsp_jax.held_out import sentence_key
from zsp_jax.treebanks.conllu import read_conllu

from ..english import build as english
from ..nodes import Node, from_tree, parse, read_lines
from ..treebank_files import Source, Treebank, key_of
from . import romance, treebanks
from .clauses import WordOrder
from .dependencies import FunctionWords, dependency_yields, read_root
from .phrases import Constituents
from .running_text import contract_articles, split_compounds

T = TypeVar("T")

MAX_WORDS = 60
DEV_TREES = 12  # of each file
# German, Basque, Hebrew, Hungarian and Polish are left out, to measure unseen languages.
UD_LANGUAGES = "af ar cs en es fa fi fr ga hi id it ja ko lv mt nl no pt ru sk th tr ug uk vi wo zh"
# Trees by rule would contradict these languages' real ones.
HAVE_OWN_CONSTITUENTS = ("en", "fr", "id", "ja")
WORD_ORDERS: dict[str, WordOrder] = {
    **dict.fromkeys(("af", "nl", "no", "sv"), "verb second"),
    **dict.fromkeys(("fa", "hi", "ko", "tr", "ug"), "verb last"),
}
WORDS_A_FILE = 12_000
# Widely used languages, and those whose word order few others teach, have more.
MORE_WORDS = {
    "en-masc.constituency": 70_000,
    "es-ancora.constituency": 50_000,
    "fr-sequoia.constituency": 30_000,
    "id-icon.constituency": 20_000,
    "ja-keyaki-wikipedia.constituency": 30_000,
    "nl-ud.constituency": 25_000,
    "pt-ud.constituency": 40_000,
    "zh-ud.constituency": 25_000,
    "ko-kaist.dependency": 25_000,
}
SHARE_ALIKE = "CC BY-SA: share-alike"
KEYAKI = Source("Keyaki", "CC BY 4.0", "gold")


class RealTreebank(NamedTuple):
    """A treebank of constituents. `read` converts the file's trees one by one, in a random order."""

    name: str
    source: Source
    file: str
    read: Callable[[Path], Iterable[Node]]


def _shuffled(items: Iterable[T]) -> list[T]:
    shuffled = list(items)
    Random(0).shuffle(shuffled)
    return shuffled


def _read_english(path: Path) -> Iterator[Node]:
    for line in _shuffled(read_lines(path)):
        trees, _ = english.convert(english.CORPORA[0], [line], split_hyphens=True)
        yield from map(treebanks.english, trees)


def _read_french(path: Path) -> Iterator[Node]:
    return _every_other(split_compounds, map(romance.french, map(parse, _shuffled(read_lines(path)))))


def _read_spanish(path: Path) -> Iterator[Node]:
    return _every_other(split_compounds, map(romance.spanish, map(parse, _shuffled(read_lines(path)))))


def _read_indonesian(path: Path) -> Iterator[Node]:
    return map(treebanks.indonesian, map(from_tree, _shuffled(read_trees(path))))


def _read_japanese(path: Path) -> Iterator[Node]:
    return map(treebanks.japanese, map(from_tree, _shuffled(read_trees(path))))


def _every_other(respell: Callable[[Node], None], trees: Iterable[Node]) -> Iterator[Node]:
    for number, tree in enumerate(trees):
        if number % 2:
            respell(tree)
        yield tree


ANCORA = Source("AnCora", "ODbL: share-alike", "gold")
SEQUOIA = Source("Sequoia 6.0", "LGPL-LR", "gold")
WIKIPEDIA_KEYAKI = Source("Keyaki", "CC BY 4.0; text CC BY-SA: share-alike", "gold")
REAL_TREEBANKS = (
    RealTreebank("en-masc", english.MASC, "en_masc/train.trees.gz", _read_english),
    RealTreebank("es-ancora", ANCORA, "es_ancora/train.trees.gz", _read_spanish),
    RealTreebank("fr-sequoia", SEQUOIA, "fr_sequoia/dev.trees", _read_french),
    RealTreebank("id-icon", Source("ICON", SHARE_ALIKE, "gold"), "id_icon/train.trees", _read_indonesian),
    RealTreebank("ja-keyaki", KEYAKI, "ja_keyaki/train.trees", _read_japanese),
    RealTreebank("ja-keyaki-wikipedia", WIKIPEDIA_KEYAKI, "ja_keyaki/dev.trees", _read_japanese),
)
UD_DEV_FILES = {"ko-kaist": "ko_ud_kaist/dev.conllu", "sv-talbanken": "sv_ud_talbanken/dev.conllu"}


def multilingual_treebanks(folder: Path, held_out: set[str], dev_keys: set[str]) -> Iterator[Treebank]:
    """Yield a training file and a dev file for each treebank and scheme.

    No file has a sentence whose key is in `held_out`. Nor has it one in `dev_keys`, unless it is drawn
    from a dev file, as it is for the four treebanks whose other half is their test file.
    """
    either = held_out | dev_keys
    for real in REAL_TREEBANKS:
        excluded = held_out if real.file.endswith("dev.trees") else either
        yield from sample(f"{real.name}.constituency", real.source, real.read(folder / real.file), excluded)
    for code in UD_LANGUAGES.split():
        paths = [*folder.glob(f"ud/{code}.train.conllu"), *folder.glob(f"ud_large/{code}.train.conllu.gz")]
        yield from from_dependencies(f"{code}-ud", paths, either)
    for name, file in UD_DEV_FILES.items():
        yield from from_dependencies(name, [folder / file], held_out)


def from_dependencies(name: str, paths: Iterable[Path], excluded: set[str]) -> Iterator[Treebank]:
    """Yield the files of a dependency treebank, whose `name` starts with its language's code.

    The two schemes share their dev sentences. They draw the others from opposite ends, to share few.
    """
    language = name.partition("-")[0]
    sentences = [sentence for path in paths for sentence in read_conllu(path)]
    forms = {root: [row.form for row in each.rows] for each in sentences if (root := read_root(each))}
    function_words = FunctionWords(forms)
    usable = (root for root, words in forms.items() if _is_usable(words, excluded))
    roots = _shuffled({sentence_key(forms[root]): root for root in usable}.values())
    source = Source(f"Universal Dependencies ({language})", SHARE_ALIKE, "derived by rule")

    yields = (dependency_yields(root, function_words) for root in roots)
    yield from sample(f"{name}.dependency", source, yields, excluded)
    if language not in HAVE_OWN_CONSTITUENTS:
        constituents = Constituents(WORD_ORDERS.get(language, "verb early"), function_words)
        trees = map(constituents.convert, roots[:DEV_TREES] + roots[DEV_TREES:][::-1])
        respelt = _every_other(partial(contract_articles, language=language), trees)
        yield from sample(f"{name}.constituency", source, respelt, excluded)


def sample(name: str, source: Source, trees: Iterable[Node], excluded: set[str]) -> list[Treebank]:
    """Make a dev file of the first usable trees, and a training file of the next, up to its size."""
    usable = _without_repeats(
        tree for tree in trees if _is_usable([word.word for word in tree.leaves()], excluded)
    )
    dev = Treebank(f"multi/dev/{name}", source, list(islice(usable, DEV_TREES)))
    train = Treebank(f"multi/train/{name}", source, [])
    words_wanted = MORE_WORDS.get(name, WORDS_A_FILE)
    for tree in usable:
        train.trees.append(tree)
        words_wanted -= len(tree.leaves())
        if words_wanted <= 0:
            break
    return [train, dev]


def _is_usable(words: list[str], excluded: set[str]) -> bool:
    return 1 < len(words) <= MAX_WORDS and sentence_key(words) not in excluded


def _without_repeats(trees: Iterable[Node]) -> Iterator[Node]:
    seen = set()
    for tree in trees:
        if (key := key_of(tree)) not in seen:
            seen.add(key)
            yield tree
