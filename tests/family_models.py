"""A small random model of each family, saved by transformers with the tokenizer files it ships with."""

import io
import json
import string

TEXT = ["The old ferry leaves before dawn .", "The beekeeper's café (closed) sells honey <s> [MASK] 12 500"]
BERT_SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
XLM_SHAPE = {"emb_dim": 32, "n_layers": 2, "n_heads": 4}
# Four heads in two groups, and a window that the test sentences exceed.
LLAMA_SHAPE = BERT_SHAPE | {"num_key_value_heads": 2}
QWEN_SHAPE = LLAMA_SHAPE | {"use_sliding_window": True, "sliding_window": 3, "max_window_layers": 1}
MODERNBERT_SHAPE = BERT_SHAPE | {"local_attention": 4, "pad_token_id": 0}
MODERNBERT_SHAPE |= dict.fromkeys(["bos_token_id", "cls_token_id", "eos_token_id", "sep_token_id"], 2)
LLAMA_3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 100.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
VOCAB_SIZE = 400


def word_pieces(folder):
    letters = string.ascii_letters + string.digits
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.punctuation, *letters, "old", "ferry"]
    (folder / "vocab.txt").write_text("\n".join(tokens + [f"##{letter}" for letter in letters]) + "\n")


def byte_pairs(folder):
    from tokenizers import ByteLevelBPETokenizer

    tokenizer = ByteLevelBPETokenizer()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "<|endoftext|>"]
    tokenizer.train_from_iterator(TEXT, 300, min_frequency=1, special_tokens=special, show_progress=False)
    tokenizer.save_model(str(folder))


def split_byte_pairs(folder):
    """As Llama 3's, Qwen's and SmolLM2's: another step cuts a word up before it is turned to bytes."""
    from tokenizers import ByteLevelBPETokenizer, pre_tokenizers

    tokenizer = ByteLevelBPETokenizer()
    steps = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.train_from_iterator(TEXT, 300, 1, show_progress=False, special_tokens=["<|endoftext|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')


def sentence_pieces(name, **options):
    def write(folder):
        import sentencepiece

        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(TEXT), model_writer=model, vocab_size=60, hard_vocab_limit=False,
            minloglevel=2, num_threads=1, **options,
        )  # fmt: skip
        (folder / name).write_bytes(model.getvalue())

    return write


def moses_pairs(folder):
    """XLM's and FlauBERT's tokenizers have no fast version."""
    characters = string.ascii_letters + string.digits + string.punctuation
    tokens = ["<s>", "</s>", "<pad>", "<unk>", *(f"<special{index}>" for index in range(10))]
    tokens += [*characters, *(f"{character}</w>" for character in characters), "ol", "old</w>"]
    (folder / "vocab.json").write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
    (folder / "merges.txt").write_text("o l 9\nol d</w> 8\n")


ROBERTA_PIECES = sentence_pieces("sentencepiece.bpe.model")
XLNET_PIECES = sentence_pieces("spiece.model", control_symbols=["<cls>", "<sep>", "<pad>", "<mask>"])

# name: the transformers class, its configuration, and what writes its vocabulary
MODELS = {
    "bert": ("BertForMaskedLM", BERT_SHAPE, word_pieces),
    "roberta": ("RobertaForMaskedLM", BERT_SHAPE, byte_pairs),
    "xlm-roberta": ("XLMRobertaModel", BERT_SHAPE, ROBERTA_PIECES),
    "camembert": ("CamembertForMaskedLM", BERT_SHAPE, ROBERTA_PIECES),
    "electra-small": ("ElectraForPreTraining", BERT_SHAPE | {"embedding_size": 16}, word_pieces),
    "electra-base": ("ElectraModel", BERT_SHAPE | {"embedding_size": 32}, word_pieces),
    "distilbert": (
        "DistilBertForMaskedLM",
        {"dim": 32, "n_layers": 2, "n_heads": 4, "hidden_dim": 48},
        word_pieces,
    ),
    "gpt2": (
        "GPT2LMHeadModel",
        {"n_embd": 32, "n_layer": 2, "n_head": 4, "bos_token_id": 5, "eos_token_id": 5},
        byte_pairs,
    ),
    "xlnet": ("XLNetLMHeadModel", {"d_model": 32, "n_layer": 2, "n_head": 4, "d_inner": 48}, XLNET_PIECES),
    "xlm": ("XLMWithLMHeadModel", XLM_SHAPE | {"n_langs": 3, "use_lang_emb": False}, moses_pairs),
    "flaubert-base": ("FlaubertWithLMHeadModel", XLM_SHAPE, moses_pairs),
    "flaubert-large": ("FlaubertModel", XLM_SHAPE | {"pre_norm": True, "layer_norm_eps": 1e-6}, moses_pairs),
    "modernbert": ("ModernBertForMaskedLM", MODERNBERT_SHAPE, split_byte_pairs),
    "modernbert-biases": (
        "ModernBertModel",
        MODERNBERT_SHAPE | dict.fromkeys(["norm_bias", "attention_bias", "mlp_bias"], True),
        split_byte_pairs,
    ),
    "llama": (
        "LlamaForCausalLM",
        LLAMA_SHAPE | {"rope_parameters": LLAMA_3_ROPE, "attention_bias": True, "mlp_bias": True},
        split_byte_pairs,
    ),
    "mistral": (
        "MistralForCausalLM",
        LLAMA_SHAPE | {"sliding_window": 3, "rope_parameters": {"rope_type": "linear", "factor": 2.0}},
        split_byte_pairs,
    ),
    "qwen2": ("Qwen2ForCausalLM", QWEN_SHAPE, split_byte_pairs),
    "qwen3": ("Qwen3Model", QWEN_SHAPE | {"head_dim": 12}, split_byte_pairs),
}
ROTARY = ("modernbert", "modernbert-biases", "llama", "mistral", "qwen2", "qwen3")


def write_model(name, folder):
    """Save the model in `folder` and return it. Norms and biases are random too, so none can be mixed up."""
    import torch
    import transformers

    class_name, shape, write_vocabulary = MODELS[name]
    model_class = getattr(transformers, class_name)
    torch.manual_seed(0)
    model = model_class(model_class.config_class(vocab_size=VOCAB_SIZE, attn_implementation="eager", **shape))
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    write_vocabulary(folder)
    return model.eval()
