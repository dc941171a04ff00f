"""An adapter for architectures that our encoder lacks: transformers runs them, a sentence at a time."""

from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from zsp_jax.errors import InputError
from zsp_jax.models.huggingface.hub import first_line
from zsp_jax.models.huggingface.tokenizer_files import load_tokenizer
from zsp_jax.tokens.subwords import WordSplitter

_USUAL_WINDOW = 512  # for models with relative positions, which state no limit


class PyTorchModel:
    """A model that runs through transformers and PyTorch, because our encoder cannot run it.

    Only the architectures that come with transformers are run, never code from the model's folder.
    """

    def __init__(self, folder: Path) -> None:
        import torch
        from transformers import AutoModel

        self.folder = folder
        tokenizer = load_tokenizer(folder)
        try:
            self._model, report = AutoModel.from_pretrained(
                folder,
                attn_implementation="eager",  # the faster kernels do not return their weights
                dtype=torch.float32,
                trust_remote_code=False,
                output_loading_info=True,
            )
            self.splitter = WordSplitter(tokenizer, self._model.get_input_embeddings().num_embeddings)
            trial = self.attention(self.splitter.split([["a", "b", "c"]])[0].ids)
        except Exception as error:  # each architecture fails in its own way
            cause = f"transformers gives no attention for this model ({first_line(error)})"
            raise InputError(folder, None, cause) from None
        # transformers fills in missing weights at random. These two parts play no role in the attention.
        if missing := [
            name for name in report["missing_keys"] if not name.startswith(("pooler.", "decoder."))
        ]:
            raise InputError(folder, None, f"the weight {min(missing)} is missing")
        self.layers, self.heads = trial.shape[:2]
        self.causal = not np.triu(trial, 1).any()
        self.max_tokens = min(
            getattr(self._model.config, "max_position_embeddings", None) or _USUAL_WINDOW,
            tokenizer.model_max_length,
        )

    def attention(self, ids: Sequence[int]) -> Float[np.ndarray, "layers heads tokens tokens"]:
        """Compute the attention of one sentence's tokens. If the model has a decoder too, it is not read."""
        import torch

        model = self._model.get_encoder() if self._model.config.is_encoder_decoder else self._model
        with torch.inference_mode():
            layers = model(input_ids=torch.tensor([list(ids)]), output_attentions=True).attentions
        attention = torch.cat(layers).numpy()
        if attention.shape[2:] != (len(ids), len(ids)):
            raise InputError(self.folder, None, "this model's attention is not from each token to each")
        return attention

    def with_random_weights(self) -> "PyTorchModel":
        """Make the same architecture untrained, from a fixed seed."""
        import torch

        twin = copy(self)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            twin._model = type(self._model)(self._model.config).eval()
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return PyTorchModel, (self.folder,)
