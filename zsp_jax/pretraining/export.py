"""Turn a pretraining run into a folder that transformers loads as a masked language model."""

import hashlib
import json
import re
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import jax
from etils import epath

from zsp_jax import __version__
from zsp_jax.errors import InputError
from zsp_jax.files.buckets import bucket_errors, locate
from zsp_jax.files.outputs.folders import OutputFolder, claim_folder
from zsp_jax.files.outputs.ownership import refusal
from zsp_jax.files.reading import StrPath
from zsp_jax.files.versioned import read_json, write_json
from zsp_jax.models.huggingface import export
from zsp_jax.models.huggingface.export import SUPERTAG_FOLDER, TAGGER_FILE, TAGGER_VERSION
from zsp_jax.models.huggingface.loading import load_tokenizer
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.pretraining.architecture import run_model_settings, with_dropout
from zsp_jax.pretraining.config import PretrainConfig
from zsp_jax.pretraining.corpus.storage import TOKENIZER_FOLDER, vocabulary_sha256
from zsp_jax.pretraining.saved import read_checkpoint
from zsp_jax.training.folders import copy_folder
from zsp_jax.training.settings import read_description, shared_settings

_MARKER = "pretraining.json"
_MARKER_VERSION = 1
_CARD = "README.md"
_FACTS_BEGIN, _FACTS_END = "<!-- zsp export rewrites this table -->", "<!-- and nothing else -->"


@bucket_errors()
def export_run(folder: StrPath, output: StrPath, step: int | None = None, *, overwrite: bool = False) -> int:
    """Write a pretraining run's checkpoint as a folder that transformers loads.

    Args:
        folder: The run: a folder or a bucket path.
        output: The folder to write.
        step: The checkpoint's step. By default it is the last.
        overwrite: Replace another export. That is otherwise refused, since presets and parsers may rest on
            its weights.

    Returns:
        The step that was exported.
    """
    run = locate(folder)
    _check_outside(output, folder)
    step, meta, params, _ = read_checkpoint(folder, step)
    identity_sha256 = hashlib.sha256(json.dumps(meta["identity"], sort_keys=True).encode()).hexdigest()
    origin = {"id": (read_description(run) or {}).get("id"), "identity_sha256": identity_sha256}
    marker = {
        "step": step,
        "settings": shared_settings(meta["settings"], PretrainConfig),
        "dev": meta["dev"],
        "run": origin,
    }
    with (
        _claim(output, marker, overwrite) as target,
        target.draft(_MARKER, stale=[TAGGER_FILE, SUPERTAG_FOLDER]) as draft,
    ):
        _write_weights(draft, run, meta, params)
        write_json(locate(draft / _MARKER), _MARKER_VERSION, marker)
        card = _model_card(target.path.name, step, meta, params).encode(errors="backslashreplace")
        (draft / _CARD).write_bytes(_keeping_edits(card, target.path / _CARD))
    return step


def check_export_folder(
    output: StrPath, run: StrPath, config: PretrainConfig, overwrite: bool = False
) -> None:
    """Refuse before training what `export_run` would refuse after it."""
    _check_outside(output, run)
    with _claim(output, None, overwrite) as target:
        if overwrite or not (target.path / _MARKER).exists():
            return
        theirs = read_json(locate(target.path / _MARKER), _MARKER_VERSION)
        run_id = (read_description(locate(run)) or {"id": "not begun"}).get("id")
        settings = theirs.get("settings", {})
        length = "steps" if config.steps else "epochs"
        is_last_step = theirs.get("step") == settings.get("steps")
        is_same_length = settings.get(length) == getattr(config, length)
        if not (is_last_step and is_same_length) or theirs.get("run", {}).get("id") != run_id:
            raise refusal(output, "this folder holds the export of another run or step")


def _claim(output: StrPath, recipe: object, overwrite: bool) -> AbstractContextManager[OutputFolder]:
    return claim_folder(output, "model", recipe=recipe, overwrite=overwrite, marker=_MARKER, editable=[_CARD])


def _check_outside(output: StrPath, run: StrPath) -> None:
    if Path(run).expanduser().resolve().is_relative_to(Path(output).expanduser().resolve()):
        raise InputError(output, None, "holds the run itself; export to another folder")


def _write_weights(folder: Path, run: epath.Path, meta: dict[str, Any], params: Params) -> None:
    identity = meta["identity"]
    tokenizer = _read_tokenizer(run, identity["vocabulary"]["sha256"])
    tokenizer.model_max_length = identity["model"]["max_tokens"]
    settings = run_model_settings(run, identity, tokenizer.pad_token_id)
    settings = with_dropout(settings, meta["settings"]["dropout"], meta["settings"]["attention_dropout"])
    word_classifier = export.word_classifier_tensors(params["word_classifier"], settings["model_type"])
    settings = export.for_task(settings, "MaskedLM")
    export.write_model(folder, settings, params["encoder"], tokenizer, word_classifier)
    if identity["tag_blocks"]:
        _write_supertagger(folder, params["tag_classifier"], identity)


def _read_tokenizer(run: epath.Path, sha256: str) -> Any:
    with tempfile.TemporaryDirectory() as local:
        copy_folder(run / TOKENIZER_FOLDER, locate(local))
        tokenizer = load_tokenizer(local)
    if vocabulary_sha256(tokenizer) != sha256:
        cause = "this is not the tokenizer that the run was trained with; copy the corpus's in its place"
        raise InputError(run / TOKENIZER_FOLDER, None, cause)
    return tokenizer


def _write_supertagger(folder: Path, classifier: Params, identity: dict[str, Any]) -> None:
    tensors = export.linear_tensors("classifier", classifier["output"])
    if "block_weights" in classifier:
        tensors["block_weights"] = classifier["block_weights"]
    (folder / SUPERTAG_FOLDER).mkdir()
    export.write_tensors(folder / SUPERTAG_FOLDER / "model.safetensors", tensors)
    tagger = {
        "max_tokens": identity["data"]["max_tokens"],
        "blocks": identity["tag_blocks"],
        "tags": identity["tags"],
    }
    write_json(locate(folder / TAGGER_FILE), TAGGER_VERSION, tagger)


def _keeping_edits(card: bytes, old: Path) -> bytes:
    """Users add to the card, in any encoding, so an existing one only has its table brought up to date."""
    if not old.is_file():
        return card
    facts = re.compile(f"{_FACTS_BEGIN}.*{_FACTS_END}".encode(), re.DOTALL)
    (table,) = facts.findall(card)
    return facts.sub(
        lambda found: table.replace(b"\n", b"\r\n") if b"\r\n" in found[0] else table, old.read_bytes()
    )


def _origin(identity: dict[str, Any], settings: dict[str, Any]) -> str:
    if "earlier_steps" in identity:
        return f"earlier phases of {identity['earlier_steps']:,} steps"
    return Path(settings["start_from"]).name or "random weights"


def _model_card(name: str, step: int, meta: dict[str, Any], params: Params) -> str:
    identity, settings, model = meta["identity"], meta["settings"], meta["identity"]["model"]
    data = identity["data"]
    blocks = ", ".join(map(str, identity["tag_blocks"]))
    facts = {
        "Parameters": f"{sum(leaf.size for leaf in jax.tree.leaves(params)):,}",
        "Shape": f"{model['layers']} blocks of width {model['width']}, {model['heads']} heads",
        "Started from": _origin(identity, settings),
        "Corpus": f"{data['sentences']:,} sentences or documents of at most {data['max_tokens']} tokens",
        "Training": f"{step:,} of {settings['steps']:,} steps, each of {settings['batch_size']} of them",
        "Supertags": f"{len(identity['tags']) - 1:,}, read from block {blocks}" if blocks else "none",
    }
    facts |= {
        f"Dev {key.replace('_', ' ')}, step {meta['dev_step']:,}": f"{x:.2f}"
        for key, x in meta["dev"].items()
    }
    rows = "".join(f"| {fact} | {value} |\n" for fact, value in facts.items())
    supertags = (
        f"\n`{SUPERTAG_FOLDER}/` holds the supertag classifier, a linear layer that reads each word's first "
        f"token, and `{TAGGER_FILE}` names its classes. `zsp tag --model {name}` applies it.\n"
    )
    return f"""---
library_name: transformers
pipeline_tag: fill-mask
---
# {name}

A masked language model pretrained with zsp-jax {__version__}, by the method of Tziafas et al.,
*Improving BERT Pretraining with Syntactic Supervision*. `{_MARKER}` has every setting.

{_FACTS_BEGIN}

| | |
|---|---|
{rows}
{_FACTS_END}

```python
from transformers import pipeline
fill = pipeline("fill-mask", model="{name}")
```
{supertags if blocks else ""}
This run showed the model nothing beyond the length above. Before sharing it, state its corpus,
language and licence here.
"""
