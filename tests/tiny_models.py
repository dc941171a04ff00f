"""A tiny random BERT folder, so that tests run offline."""

import string


def write_tiny_bert(folder, max_tokens=128, seed=0, words=()):
    """Three layers of four heads, whose vocabulary has characters, a few words and any further `words`."""
    import torch
    from transformers import BertConfig, BertForMaskedLM, BertTokenizer

    characters = string.ascii_letters + string.digits + "éü"
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.punctuation, *characters]
    tokens += [f"##{character}" for character in characters]
    tokens += ["The", "the", "old", "ferry", "leaves", "before", "dawn", "word", "cat", "dog", "sees"]
    vocab = {token: index for index, token in enumerate(dict.fromkeys([*tokens, *words]))}
    BertTokenizer(vocab=vocab, do_lower_case=False).save_pretrained(folder)
    torch.manual_seed(seed)
    config = BertConfig(
        vocab_size=len(vocab),
        hidden_size=32,
        num_hidden_layers=3,
        num_attention_heads=4,
        intermediate_size=64,
        max_position_embeddings=max_tokens,
        initializer_range=0.2,  # wide enough that heads differ and trees have no near-ties
    )
    BertForMaskedLM(config).save_pretrained(folder)
    return folder
