"""Fuzz a reader with atheris (pip install atheris). Anything but a result or our own error is a fault.

    python eval/fuzz_readers.py brackets -max_total_time=120

Further arguments go to libFuzzer, which saves an input that fails as crash-*; name that file to run it again.
tests/files/test_damaged_input.py runs the same readers on seeded mutations.
"""

import json
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


def gold(path: Path, choice: int) -> None:
    from zsp_jax.treebanks.brackets import LEAF_FORMS
    from zsp_jax.treebanks.gold import PUNCTUATION_MODES, read_gold

    leaves = (None, None, None, *LEAF_FORMS)[choice % 8]
    found = read_gold(path, PUNCTUATION_MODES[choice % 3], leaves=leaves, skip_malformed=choice >= 128)
    found.describe()
    for tree in (sentence.tree for sentence in found.sentences):
        assert tree.spans[0] == (0, len(tree.words)) and all(tree.words)
        assert len(tree.labels) == len(tree.spans) and len(tree.tags) == len(tree.words)
        str(tree).encode()


def tagged(path: Path, choice: int) -> None:
    from zsp_jax.treebanks.tagged import Layout, read_for_task

    layout = Layout((None, None, 2)[choice % 3], (None, None, None, 1, 3)[choice % 5])
    for sentence in read_for_task(path, layout, ("pos", "pos-fine", "ner", "supertag")[choice % 4]):
        assert len(sentence.words) == len(sentence.tags) > 0 and all(sentence.words)


def types(path: Path, choice: int) -> None:
    from zsp_jax.errors import InputError
    from zsp_jax.typelogic.types import NotationError, parse_infix, parse_prefix

    try:
        found = (parse_prefix, parse_infix)[choice % 2](path.read_text("utf-8", errors="replace"))
    except NotationError as error:
        raise InputError(path, 1, str(error)) from None
    assert parse_prefix(found.prefix()) == found
    found.infix()


def presets(path: Path, _: int) -> None:
    from zsp_jax.parsing.preset import Preset

    assert Preset.load(path).sha256


def sentences(path: Path, choice: int) -> None:
    from zsp_jax.text.sentences import KINDS, read_sentences

    kinds = [None, *(kind for kind in KINDS if kind != "parquet")]
    language = (None, "en", "hu", "de", "fi")[choice % 5]
    for sentence in read_sentences(path, kinds[choice % len(kinds)], language=language):
        assert sentence.words and all(sentence.words)
        json.dumps([sentence.id, sentence.words], ensure_ascii=False).encode()


class Target(NamedTuple):
    read: Callable[[Path, int], None]  # given a file, and a byte that chooses the options
    seeds: list[str]


TARGETS = {
    "brackets": Target(
        gold,
        [
            "( (S (NP##x=y## (DT The) (NN cat))\n"
            "  (VP (VBZ naps) (NP (-NONE- *T*-1))) (. .)) (ID a_1))\n(())\n",
            "(S (VP (A 0=up) (V 2=give)) (N 1=we))\n(S (VP (A 0) (V 2)) (N 1))\tup we give\n",
            "( (META (URL x)) (S (n cats (lemma cat)) (grm \\() (v nap-nap)))\n# note\n(PIECES (X a) (X b))",
            '{"words": ["a", "b", "c"], "spans": [[0, 3], [1, 3]],'
            ' "labels": ["S", "VP"], "tags": ["N", "V", "N"]}',
        ],
    ),
    "tiger": Target(
        gold,
        [
            '<?xml version="1.0" encoding="UTF-8"?><corpus><s><graph><terminals><t id="1" word="a"/>\n'
            '<t id="2" word="," pos="$,"/><t id="3" word="b" pos="V"/></terminals><nt id="4" cat="S">\n'
            '<edge idref="1"/><edge idref="3"/></nt></graph></s></corpus>',
            "#BOS 1\nWir\tPPER\t--\tSB\t500\ngehen\tVVFIN\t--\tHD\t500\n#500\tS\t--\t--\t0\n#EOS 1\n",
        ],
    ),
    "conllu": Target(
        gold,
        [
            "# sent_id = a\n1-2\tab\t_\t_\t_\t_\t_\t_\t_\t_\n1\ta\t_\tDET\t_\t_\t2\tdet\t_\t_\n"
            "2\tb\t_\tNOUN\t_\t_\t0\troot\t_\t_\n\n",
            "# global.columns = ID FORM UPOS HEAD\n1\ta\tDET\t2\n2\tb\tNOUN\t0\n",
        ],
    ),
    "tagged": Target(
        tagged,
        [
            'Title\n\nword\tpos\n# id = 1\n"1,000"\tNUM\n#\tSYM\n\n-DOCSTART- O\nb\tX\n',
            "#\tsource\n1\ta\tB-LOC\tO\n2\tb\tO\tO\n\n",
            "sentence_id,word,tag\n1,a,X\n2,b,Y\n",
            "ID=1\n(<T S 1 2> (<L NP N N -LRB- NP>) (<L S\\NP V V naps S\\NP>) )\n",
            '[{"tokens": ["a"], "ner_tags": ["O"]},\n{"words": ["b"], "tags": ["X"]}]',
            "1\ta\t_\tDET\t_\t_\t0\tdet\t_\t_\n",
        ],
    ),
    "types": Target(types, ["obj1 NP su → NP N SMAIN", "<NP> obj1 → ([NP → NP] mod → S) → SMAIN"]),
    "presets": Target(
        presets,
        [
            '{"version": 1, "method": "fit", "models": ["m"],'
            ' "options": {"punctuation": "remove", "coo": false},'
            ' "bias": -0.5, "tuned_on": [{"name": "g", "trees": 2, "sha256": "ab", "licence": "x"}],'
            ' "held_out_f1": 50.0, "members": [[0, 1, 2, "inflow"]], "weights": [0.5]}',
            '{"version": 1, "method": "paper", "models": ["m"], "members": [[0, 1, 1, "pair-hellinger"]]}',
        ],
    ),
    "sentences": Target(
        sentences,
        [
            '# Title\n1. "Ms. Lee (b. 1970) can\'t go.[4] EU:n com-\nmittee."\n- a 3. hely :)\n',
            'Title,\nid,text\n1,"A, ""b"".\nC."\n2,\n',
            '{"id": 1, "text": "A b.", "required_spans": [[0, 2]]}\n',
            "1\n00:00:01,000 --> 00:00:02,000\n<i>A b.</i>\n",
            "<!DOCTYPE html><style>p</style><p>A &amp; b.<br><![CDATA[c]]></p>",
        ],
    ),
}


def check(target: Target, data: bytes, path: Path) -> bool:
    """Whether the file was read. Its first byte is not part of it, but chooses the options."""
    from zsp_jax.errors import InputError, ZspWarning

    path.write_bytes(data[1:])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ZspWarning)
        try:
            target.read(path, data[0] if data else 0)
        except InputError:
            return False
    return True


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"{__doc__}\nThe readers are {', '.join(TARGETS)}.")
    import atheris

    target = TARGETS[sys.argv[1]]
    with tempfile.TemporaryDirectory() as scratch:
        path, corpus = Path(scratch, "input"), Path(scratch, "corpus")
        corpus.mkdir()
        with atheris.instrument_imports(include=["zsp_jax"]):
            check(target, b"\0" + target.seeds[0].encode(), path)
        for number, seed in enumerate(target.seeds):
            for choice in range(16):
                (corpus / f"{number}-{choice}").write_bytes(bytes([choice]) + seed.encode())
        reruns_a_file = any(not argument.startswith("-") for argument in sys.argv[2:])
        arguments = [sys.argv[0], "-timeout=10", *sys.argv[2:], *([] if reruns_a_file else [str(corpus)])]
        atheris.Setup(arguments, lambda data: check(target, data, path))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
