"""Parse a sentence a line inside Apache Beam, which is not installed with this package.

    pip install apache-beam
    python eval/beam_example.py 'corpus/*.txt' trees/part --preset multi-vote [Beam's own options]

Beam pickles the parser as its settings. Each worker then loads the models once.
"""

import argparse
from collections.abc import Iterator

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from zsp_jax import Parser


class ParseLines(beam.DoFn):
    def __init__(self, parser: Parser) -> None:
        self._parser = parser

    def process(self, lines: list[str]) -> Iterator[str]:
        for tree in self._parser.parse_all(lines):
            yield str(tree)


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("pattern")
    arguments.add_argument("output_prefix")
    arguments.add_argument("--preset", default="multi-vote")
    args, beam_arguments = arguments.parse_known_args()
    with beam.Pipeline(options=PipelineOptions(beam_arguments)) as pipeline:
        lines = pipeline | beam.io.ReadFromText(args.pattern) | beam.Filter(lambda line: line.strip())
        batches = lines | beam.BatchElements(min_batch_size=4096, max_batch_size=16_384)
        trees = batches | beam.ParDo(ParseLines(Parser.load(args.preset)))
        trees | beam.io.WriteToText(args.output_prefix, ".trees")


if __name__ == "__main__":
    main()
