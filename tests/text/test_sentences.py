import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tree_strategies import quick

from zsp_jax.errors import InputError
from zsp_jax.files.reading import read_lines
from zsp_jax.files.writing import write_whole
from zsp_jax.text.sentences import read_sentences

CONLLU = "# sent_id = s-7\n1-2\tau\t_\t_\t_\t_\t_\t_\t_\t_\n1\tà\t_\tADP\t_\t_\t0\troot\t_\t_\n2\tle\t_\tDET\t_\t_\t1\tdet\t_\t_\n"  # noqa: E501
SAMPLES = {
    **dict.fromkeys(("text", "lines", "tokens"), "Café doors open. They don't\n\nshut.\n"),
    "conllu": CONLLU,
    "jsonl": '{"id": "a", "text": "It isn\'t."}\n{"words": ["Den Haag", "."]}\n',
    "trees": "( (S (NP (-NONE- *)) (VP (VB Go) (-LRB- -LRB-))) )\n",
    "paragraphs": "A title\nCafé doors open. They shut.\n",
    "conll": "Café NN O\ndoors NNS O\n\nShut VB O\n",
    "json": '[\n {"id": 7, "text": "Café doors open."},\n {"words": ["Shut"]}\n]\n',
    "csv": 'id,text\na,"Café doors,\nall of them, open."\nb,Shut.\n',
    "tsv": "id\ttext\na\tCafé doors open.\n",
    "html": "<p>Caf&eacute; <b>doors</b>\nopen.</p><!-- no --><p>Shut",
    "subtitles": "1\n00:00:01,000 --> 00:00:02,000\nCafé doors open.\n",
}
KINDS = list(SAMPLES)


def summary(sentences):
    return [(sentence.id, *sentence.words) for sentence in sentences]


@pytest.mark.parametrize(
    ("name", "kind", "expected"),
    [
        ("a.txt", "text", [(1, "Café", "doors", "open", "."), (2, "They", "do", "n't"), (3, "shut", ".")]),
        ("a.conllu", "conllu", [("s-7", "à", "le")]),
        ("a.jsonl.gz", "jsonl", [("a", "It", "is", "n't", "."), (2, "Den Haag", ".")]),
        ("a.mrg", "trees", [(1, "Go", "(")]),
    ],
)
def test_the_extension_tells_the_kind_and_ids_are_kept(tmp_path, name, kind, expected):
    with write_whole(tmp_path / name) as stream:
        stream.write(SAMPLES[kind])
    assert summary(read_sentences(tmp_path / name)) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_ordinary_variants_read_as_the_clean_file(tmp_path, kind):
    clean, path = SAMPLES[kind], tmp_path / "input"
    results = []
    for content in (
        clean.encode(),
        clean.encode("utf-8-sig"),
        clean.encode("utf-16"),
        clean.replace("\n", "\r\n").encode(),
        clean.replace("\n", "\r").encode(),
        clean.rstrip().encode(),
        (clean + "\n \n").encode(),
        gzip.compress(clean.encode()),
    ):
        path.write_bytes(content)
        results.append(list(read_sentences(path, kind)))
    assert results[0] and all(result == results[0] for result in results)


def test_folders_and_patterns_are_read_in_order_and_named(tmp_path):
    for name in ("b.txt", "a.txt", "deep/c.txt", ".hidden", "out.partial"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("Hello")
    expected = [str(tmp_path / name) for name in ("a.txt", "b.txt", "deep/c.txt")]
    assert [sentence.source for sentence in read_sentences(tmp_path)] == expected
    assert [sentence.source for sentence in read_sentences(f"{tmp_path}/*.txt")] == expected[:2]
    with pytest.raises(InputError, match="no such file"):
        next(read_sentences([tmp_path / "a.txt", f"{tmp_path}/*.doc"]))


@pytest.mark.parametrize(
    "line",
    ["{", "[1]", "{}", '{"text": 3}', '{"words": "a b"}', '{"words": ["a", ""]}', '{"text": "\\ud800"}']
    + ['{"id": [], "text": "a"}', pytest.param("[" * 1_000_000, id="a million brackets")],
)
def test_a_bad_record_is_named_by_its_line(tmp_path, line):
    (tmp_path / "a.jsonl").write_text(f'{{"text": "Fine."}}\n{line}\n')
    with pytest.raises(InputError, match="a.jsonl:2: "):
        list(read_sentences(tmp_path / "a.jsonl"))


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a").write_text("good")
    with pytest.raises(KeyError), write_whole(tmp_path / "a") as stream:
        stream.write("half")
        raise KeyError
    assert [(path.name, *read_lines(path)) for path in tmp_path.iterdir()] == [("a", (1, "good"))]


@st.composite
def damaged_files(draw):
    kind = draw(st.sampled_from(KINDS))
    data = bytearray(SAMPLES[kind].encode(draw(st.sampled_from(["utf-8", "utf-8", "utf-16"]))))
    if draw(st.integers(0, 5)) == 5:
        data = bytearray(gzip.compress(data, mtime=0))
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(data)))
        patch = st.binary(max_size=3) | st.text('()[]{}",\t\n 1#', max_size=3).map(str.encode)
        data[start : start + draw(st.integers(0, 8))] = draw(patch)
    return kind, bytes(data)


@pytest.mark.filterwarnings("ignore::zsp_jax.errors.ZspWarning")
@quick
@given(damaged_files())
def test_damaged_files_give_sentences_or_our_own_error(tmp_path_factory, case):
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(case[1])
    try:
        sentences = list(read_sentences(path, case[0]))
    except InputError as error:
        assert str(error).startswith(str(path))
    else:
        assert all(sentence.words and all(sentence.words) for sentence in sentences)
        json.dumps([sentence.words for sentence in sentences], ensure_ascii=False).encode()
