"""Corpora of tensorflow-datasets, read without TensorFlow."""

import os
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import Any

import numpy as np

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.reading import StrPath
from zsp_jax.text.tables import Row

_PREFIX = "tfds:"
_TEXT_FEATURES = ("text", "sentence", "tokens", "words")


def is_dataset(source: StrPath) -> bool:
    """Tell `tfds:NAME` from a path."""
    return os.fspath(source).startswith(_PREFIX)


def prepared_builder(name: str, data_dir: StrPath | None = None) -> Any:
    """Open a dataset. It is downloaded from its authors unless `data_dir`, or TFDS_DATA_DIR, holds it."""
    import tensorflow_datasets as tfds

    if ":" in name.partition("/")[0] and not name.partition(":")[2][:1].isdigit():
        raise ZspError(f"{name} is a community dataset; only catalogue names such as conll2002/nl are read")
    try:
        with redirect_stdout(sys.stderr):  # TFDS reports its progress on standard output
            builder = tfds.builder(name, data_dir=data_dir, file_format="array_record")
            if not builder.is_prepared():
                from_its_authors = tfds.download.DownloadConfig(try_download_gcs=False)
                builder.download_and_prepare(download_config=from_its_authors)
    except Exception as error:  # each dataset's script fails in its own way
        raise ZspError(f"could not load the dataset {name}: {_first_line(error)}") from None
    return builder


def dataset_rows(source: str, feature: str | None) -> Iterator[Row]:
    """Read the texts of `tfds:NAME` or `tfds:NAME@SPLIT`. A wrong name is an error at once."""
    name, _, split = source.removeprefix(_PREFIX).partition("@")
    builder = prepared_builder(name)
    present = list(builder.info.features)
    wanted = _TEXT_FEATURES if feature is None else (feature,)
    found = next((candidate for candidate in wanted if candidate in present), None)
    if found is None:
        cause = f"no feature is called {' or '.join(wanted)} among {', '.join(present)}"
        raise InputError(source, None, f"{cause}; name the text's with `column`")
    try:
        examples = builder.as_data_source(split=split or "train")
    except Exception as error:  # a missing split, or TFRecord files, which only TensorFlow reads
        raise InputError(source, None, _first_line(error)) from None
    return _rows(source, examples, found)


def _rows(source: str, examples: Any, feature: str) -> Iterator[Row]:
    for number, example in enumerate(examples, 1):
        try:
            content = _decoded(example[feature])
        except UnicodeError:
            raise InputError(source, number, f"this example's {feature} is not UTF-8 text") from None
        yield Row(number, None, content)


def _decoded(value: Any) -> Any:
    if isinstance(value, list | np.ndarray):
        return [_decoded(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
