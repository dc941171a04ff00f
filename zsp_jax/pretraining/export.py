"""Turn a pretraining run into a folder that transformers loads as a masked language model."""

import json
import re
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import jax
from etils import epath

from zsp_jax import __version__
from zsp_jax.errors import InputError
from zsp_jax.files.buckets import bucket_errors, copy_file, locate
from zsp_jax.files.outputs import output_folder
from zsp_jax.files.reading import StrPath
from zsp_jax.files.versioned import write_json
from zsp_jax.files.writing import whole_folder
from zsp_jax.models.config import EncoderConfig
from zsp_jax.models.huggingface import export
from zsp_jax.models.huggingface.export import SUPERTAG_FOLDER, TAGGER_FILE, TAGGER_VERSION
from zsp_jax.models.huggingface.loading import load_tokenizer
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.pretraining.corpus.storage import TOKENIZER_FOLDER
from zsp_jax.pretraining.run import SOURCE_CONFIG
from zsp_jax.training.checkpoints import Checkpoints

_MARKER = "pretraining.json"
_FACTS_BEGIN, _FACTS_END = "<!-- zsp export rewrites this table -->", "<!-- and nothing else -->"


@bucket_errors()
def export_run(folder: StrPath, output: StrPath, step: int | None = None) -> int:
    """Export the checkpoint of `step`, by default the last. Returns its step."""
    run = locate(folder)
    if not (run / "checkpoints").exists():
        raise InputError(folder, None, "not a run of `zsp pretrain`: it has no checkpoints")
    target = output_folder(output, _MARKER)
    with closing(Checkpoints(run, read_only=True)) as checkpoints:
        steps = checkpoints.steps()
        if not steps or step not in (None, *steps):
            raise InputError(
                folder, None, f"has checkpoints for steps {steps}" if steps else "has no checkpoint yet"
            )
        step = step or steps[-1]
        meta = checkpoints.meta(step)
        if meta["identity"].get("task") != "pretrain":
            raise InputError(folder, None, "not a run of `zsp pretrain`")
        params = checkpoints.restore(step, "params")

    identity, tokenizer = meta["identity"], _read_tokenizer(run)
    dropout = {name: meta["settings"][name] for name in ("dropout", "attention_dropout")}
    config = EncoderConfig(**identity["model"], **dropout)
    settings = export.bert_settings(config, tokenizer.pad_token_id)
    if meta["settings"]["start_from"]:
        settings = json.loads((run / SOURCE_CONFIG).read_bytes())
    tokenizer.model_max_length = config.max_tokens
    with whole_folder(target, _MARKER, stale=[TAGGER_FILE, SUPERTAG_FOLDER]) as draft:
        word_classifier = export.word_classifier_tensors(params["word_classifier"], settings["model_type"])
        export.write_model(
            draft, export.for_task(settings, "MaskedLM"), params["encoder"], tokenizer, word_classifier
        )
        if identity["tag_blocks"]:
            _write_supertagger(draft, params["tag_classifier"], identity)
        write_json(
            locate(draft / _MARKER), 1, {"step": step, "settings": meta["settings"], "dev": meta["dev"]}
        )
        card = _keeping_edits(_model_card(target.name, step, meta, params), target / "README.md")
        (draft / "README.md").write_text(card, encoding="utf-8")
    return step


def _read_tokenizer(run: epath.Path) -> Any:
    with tempfile.TemporaryDirectory() as local:
        for path in (run / TOKENIZER_FOLDER).iterdir():
            copy_file(path, locate(local) / path.name)
        return load_tokenizer(local)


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


def _keeping_edits(card: str, old: Path) -> str:
    """Users add to the card, so an existing one only has its table brought up to date."""
    if not old.is_file():
        return card
    facts = re.compile(f"{_FACTS_BEGIN}.*{_FACTS_END}", re.DOTALL)
    return facts.sub(lambda _: facts.findall(card)[0], old.read_text(encoding="utf-8", errors="replace"))


def _model_card(name: str, step: int, meta: dict[str, Any], params: Params) -> str:
    identity, settings, model = meta["identity"], meta["settings"], meta["identity"]["model"]
    data = identity["data"]
    blocks = ", ".join(map(str, identity["tag_blocks"]))
    facts = {
        "Parameters": f"{sum(leaf.size for leaf in jax.tree.leaves(params)):,}",
        "Shape": f"{model['layers']} blocks of width {model['width']}, {model['heads']} heads",
        "Started from": Path(settings["start_from"]).name or "random weights",
        "Corpus": f"{data['sentences']:,} sentences of at most {data['max_tokens']} tokens",
        "Training": f"{step:,} of {settings['steps']:,} steps of {settings['batch_size']} sentences",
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
The model has seen only single sentences within the length above. Before sharing it, state its corpus,
language and licence here.
"""
