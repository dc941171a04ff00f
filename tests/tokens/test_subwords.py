import unicodedata

import pytest
from family_models import MODELS

from zsp_jax.errors import ZspError
from zsp_jax.models.huggingface.loading import model_folder
from zsp_jax.models.huggingface.tokenizer_files import load_tokenizer, saved_pipeline
from zsp_jax.tokens.subwords import NO_WORD, WordSplitter

SPECIAL = ["[MASK]", "[SEP]", "[UNK]", "<s>", "</s>", "<mask>", "<pad>", "<sep>", "<|endoftext|>", "a<s>b"]
AWKWARD = [
    "\u200b",
    "\u00ad",
    "\ufffd",
    "\U0001f41d",
    "ꙮ",
    "Den Haag",
    "12\u00a0500",
    "pen(s)",
    ":-)",
    "\udcff",
]
PLAIN = ["The", "beekeeper's", "old", "café", "sells", "honey", "."]
REAL = [
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "google-bert/bert-base-german-cased",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "openai-community/gpt2",
    "answerdotai/ModernBERT-base",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]
SMALL = ["bert", "roberta", "xlm-roberta", "camembert", "gpt2", "xlnet", "xlm", "flaubert-base"]


@pytest.fixture(scope="module", params=SMALL + [pytest.param(name, marks=pytest.mark.hub) for name in REAL])
def folder(request, tmp_path_factory):
    if request.param in REAL:
        return model_folder(request.param)
    import transformers

    folder = tmp_path_factory.mktemp("tokenizer")
    class_name, _, write_vocabulary = MODELS[request.param]
    config_name = class_name.split("For")[0].split("With")[0].split("LMHead")[0].removesuffix("Model")
    getattr(transformers, f"{config_name}Config")().save_pretrained(folder)
    write_vocabulary(folder)
    load_tokenizer(folder).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def tokenizer(folder):
    return load_tokenizer(folder)


@pytest.fixture(scope="module")
def splitter(folder, tokenizer):
    return WordSplitter(saved_pipeline(folder) or tokenizer)


def test_ids_are_those_of_the_whole_sentence(splitter, tokenizer):
    (found,) = splitter.split([PLAIN])
    whole = tokenizer(PLAIN, is_split_into_words=True)
    assert found.ids == whole["input_ids"]
    assert found.ids.count(tokenizer.unk_token_id) < len(found.ids) / 4
    if tokenizer.is_fast:
        assert found.word_index == [NO_WORD if word is None else word for word in whole.word_ids()]


def test_the_saved_pipeline_agrees_with_transformers(splitter, tokenizer):
    sentences = [PLAIN, SPECIAL, AWKWARD, ["Büchergeld", "ÉTÉ", "日本国", "한국어", "שלום", "``"]]
    assert splitter.split(sentences) == WordSplitter(tokenizer).split(sentences)


def test_every_awkward_word_has_tokens_and_shifts_nothing(splitter):
    (found,) = splitter.split([[*AWKWARD, "old"]])
    assert sorted(set(found.word_index) - {NO_WORD}) == list(range(len(AWKWARD) + 1))
    last = [id_ for id_, word in zip(*found, strict=True) if word == len(AWKWARD)]
    assert last == splitter.pieces(["old"])[0]


def test_typed_special_tokens_are_plain_text(splitter, tokenizer):
    reserved = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
    for ids in splitter.pieces([*SPECIAL, "<unk>"]):
        assert len(ids) > 1 and reserved.isdisjoint(ids)


def test_composed_and_decomposed_forms_agree(splitter):
    assert splitter.pieces(["café"]) == splitter.pieces([unicodedata.normalize("NFD", "café")])


def test_no_sentences(splitter):
    assert splitter.split([]) == []


def test_a_token_without_an_embedding_is_refused(tokenizer):
    with pytest.raises(ZspError, match="does not fit the model"):
        WordSplitter(tokenizer, vocab_size=3).pieces(["old"])
