"""Measure the CPU time that reading text takes, for each kind of input.

    python eval/benchmark_reading.py en.txt de.txt.gz

Each file has a sentence a line. Its first sentences are saved again as wrapped prose, as a table, as a web
page and so on, and each copy is read with no option but its kind. The quickest reading counts.
The script uses only public names, so PYTHONPATH can point it at another release.
"""

import argparse
import csv
import gzip
import html
import io
import json
import tempfile
import textwrap
import time
from itertools import islice
from pathlib import Path
from typing import Any

from zsp_jax import read_sentences

SENTENCES_A_PARAGRAPH = 4


def as_table(cells: list[str]) -> str:
    stream = io.StringIO()
    csv.writer(stream).writerows([("id", "text"), *enumerate(cells)])
    return stream.getvalue()


def copies(sentences: list[str]) -> dict[str, tuple[str, Any]]:
    """Save the sentences in each form, and give its content and its kind."""
    starts = range(0, len(sentences), SENTENCES_A_PARAGRAPH)
    paragraphs = [" ".join(sentences[start : start + SENTENCES_A_PARAGRAPH]) for start in starts]
    short_records = "\n".join(json.dumps({"text": text}) for text in sentences)
    return {
        "wrapped": ("\n\n".join(map(textwrap.fill, paragraphs)), "text"),
        "paragraphs": ("\n\n".join(paragraphs), "text"),
        "a line each": ("\n".join(sentences), "text"),
        "lines": ("\n".join(sentences), "lines"),
        "tokens": ("\n".join(sentences), "tokens"),
        "csv": (as_table(paragraphs), "csv"),
        "json": ("\n".join(json.dumps({"text": text}) for text in paragraphs), "json"),
        "json, a sentence each": (short_records, "json"),
        "jsonl, a sentence each": (short_records, "jsonl"),
        "html": ("\n".join(f"<p>{html.escape(text)}</p>" for text in paragraphs), "html"),
    }


def cpu_seconds(path: Path, kind: Any) -> float:
    start = time.process_time()
    for _ in read_sentences(path, kind):
        pass
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--sentences", type=int, default=5_000, help="of each file (default: %(default)s)")
    parser.add_argument("--repeats", type=int, default=5, help="of each reading (default: %(default)s)")
    args = parser.parse_args()
    print("file\tform\tCPU microseconds a sentence")
    for file in args.files:
        with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding="utf-8") as stream:
            sentences = [line.strip() for line in islice(stream, args.sentences)]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "input"
            for form, (content, kind) in copies(sentences).items():
                path.write_text(content, "utf-8")
                best = min(cpu_seconds(path, kind) for _ in range(args.repeats))
                print(file.name, form, f"{1e6 * best / len(sentences):.1f}", sep="\t", flush=True)


if __name__ == "__main__":
    main()
