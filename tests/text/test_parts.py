import json
import pickle

import pytest

from zsp_jax.text.opening import TextOptions
from zsp_jax.text.parts import file_parts
from zsp_jax.text.sentences import read_sentences

PARAGRAPH = "Der Zug fährt am 2. Mai wieder.\nWir fahren mit.\n"
FILES = {
    "a.txt": (PARAGRAPH + "\n") * 9,
    "a.jsonl": (json.dumps({"text": PARAGRAPH}) + "\n") * 9,
    "a.html": f"<p>{PARAGRAPH}" * 9,
    "wiki_00": "".join(f'<doc id="{number}">\n{PARAGRAPH}</doc>\n' for number in range(9)),
}


@pytest.mark.parametrize("name", FILES)
def test_the_parts_of_a_file_give_its_sentences_and_divide_no_document(tmp_path, name):
    path = tmp_path / name
    path.write_text(FILES[name], "utf-8")
    parts = [list(pickle.loads(pickle.dumps(part))()) for part in file_parts(str(path), TextOptions(), 70)]
    assert len(parts) > 2 and all(len(part) % 2 == 0 for part in parts)
    found = [sentence for part in parts for sentence in part]
    assert [(s.words, s.document) for s in found] == [(s.words, s.document) for s in read_sentences(path)]
    assert all(sentence.offsets for sentence in found)
