"""zsp proofnet: train, evaluate or run the proof-net parser."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from zsp_jax.cli.options.hosts import add_cluster_options, training_process
from zsp_jax.cli.options.outputs import add_overwrite_option, claim_output
from zsp_jax.cli.options.runtime import use_compilation_cache
from zsp_jax.cli.options.sentences import add_input_options, input_files, start_reading
from zsp_jax.errors import ZspError
from zsp_jax.files.finding import name_shortener
from zsp_jax.files.formats import format_for
from zsp_jax.files.limits import MAX_BEAMS
from zsp_jax.files.outputs import Output
from zsp_jax.files.terminal import write_safely
from zsp_jax.progress import track
from zsp_jax.streams import with_results
from zsp_jax.text.sentences import Sentence
from zsp_jax.training.settings import settings_for_run
from zsp_jax.trees.punctuation import is_punctuation
from zsp_jax.typelogic.neural.config import load_config
from zsp_jax.typelogic.samples import read_samples

if TYPE_CHECKING:
    from zsp_jax.typelogic.neural.parser import Analysis, ProofNetParser

_OVERRIDES = {"epochs": int, "batch_size": int, "learning_rate": float, "encoder_layers": int, "seed": int}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `zsp proofnet`."""
    actions = parser.add_subparsers(dest="action", required=True, prog="zsp proofnet")
    train, evaluate, parse = (
        actions.add_parser(name, help=summary, description=summary)
        for name, summary in (
            ("train", "train a parser, or resume a run"),
            ("evaluate", "score a parser against gold nets"),
            ("parse", "turn text into types, links and λ-terms"),
        )
    )

    for action in (train, evaluate):
        action.add_argument(
            "samples", nargs="+", metavar="SAMPLES", help="what `zsp extract --format jsonl` wrote"
        )
    train.add_argument("--model", required=True, metavar="NAME|DIR", help="the pretrained encoder")
    train.add_argument(
        "-o", "--output", required=True, metavar="RUN", help="the run's folder; a stopped run there resumes"
    )
    add_overwrite_option(train)
    train.add_argument(
        "--config",
        metavar="NAME|FILE.toml",
        help="the recipe: paper (the default), quick, recurrent, tuned or large",
    )
    train.add_argument(
        "--dev",
        nargs="+",
        metavar="SAMPLES",
        help="development samples (default: set a tenth of the sentences aside as RUN/dev.jsonl, and a "
        "tenth as RUN/test.jsonl)",
    )
    train.add_argument(
        "--cache", metavar="DIR", help="where to keep a frozen encoder's outputs (default: RUN)"
    )
    for name, kind in _OVERRIDES.items():
        train.add_argument(
            f"--{name.replace('_', '-')}", type=kind, metavar="N", help=f"replace the config's {name}"
        )
    add_cluster_options(train)

    for action in (evaluate, parse):
        action.add_argument("--model", required=True, metavar="RUN", help="what `zsp proofnet train` wrote")
        action.add_argument("--encoder", metavar="NAME|DIR", help="its pretrained model, if that has moved")
        action.add_argument(
            "--beam",
            type=int,
            default=1,
            metavar="N",
            help="try N sequences of types, and keep the best valid net (default: 1)",
        )
    evaluate.add_argument(
        "--max-symbols",
        type=int,
        default=100,
        metavar="N",
        help="leave out sentences whose types have more symbols (default: 100)",
    )
    evaluate.add_argument("--json", action="store_true", help="print JSON instead of a table")

    add_input_options(parse)
    parse.add_argument(
        "--decoding",
        choices=["constrained", "free"],
        default="constrained",
        help="constrained gives only well-formed types (the default); the paper's is free",
    )
    parse.add_argument(
        "--assignment",
        choices=["exact", "rowwise"],
        default="exact",
        help="exact links atoms one to one (the default); the paper's is rowwise",
    )
    parse.add_argument(
        "--format",
        choices=["terms", "jsonl"],
        help="how to write the parses (default: terms, or what OUT's name says)",
    )
    parse.add_argument("-o", "--output", metavar="OUT", help="write to this file (default: standard output)")
    add_overwrite_option(parse)


def run(args: argparse.Namespace) -> None:
    """Run `zsp proofnet` with the parsed arguments."""
    if args.action != "train" and not 1 <= args.beam <= MAX_BEAMS:
        raise ZspError(f"--beam must be from 1 to {MAX_BEAMS}, not {args.beam}")
    {"train": _train, "evaluate": _evaluate, "parse": _parse}[args.action](args)


def _train(args: argparse.Namespace) -> None:
    flags = {name: value for name in _OVERRIDES if (value := getattr(args, name)) is not None}
    config = load_config(args.config or "paper")
    samples, dev = list(read_samples(args.samples)), args.dev and list(read_samples(args.dev))
    with training_process(args, args.output):
        from zsp_jax.typelogic.neural.training import train

        config = settings_for_run(args.output, config, flags, args.config, args.overwrite)
        inputs = [*args.samples, *(args.dev or ()), args.config]
        scores = train(
            samples, args.model, args.output, config, dev, args.cache, inputs=inputs, overwrite=args.overwrite
        )
    print(*(f"dev_{name} {value:.2f}" for name, value in scores.items()), sep="  ")


def _evaluate(args: argparse.Namespace) -> None:
    samples = list(read_samples(args.samples))
    use_compilation_cache()
    from zsp_jax.typelogic.neural.evaluation import evaluate, format_report
    from zsp_jax.typelogic.neural.parser import ProofNetParser

    report = evaluate(ProofNetParser.load(args.model, args.encoder), samples, args.max_symbols, args.beam)
    print(json.dumps(report, indent=2) if args.json else format_report(report))


def _parse(args: argparse.Namespace) -> None:
    args.format = format_for(args.output, ("terms", "jsonl"), args.format)
    inputs = [*input_files(args), args.model, args.encoder]
    claim_output(args, inputs)
    sentences = start_reading(args)
    use_compilation_cache()
    from zsp_jax.typelogic.neural.parser import ProofNetParser

    parser = ProofNetParser.load(args.model, args.encoder)
    output = claim_output(args, [*inputs, parser.encoder.folder])  # only the run names its encoder
    _write_analyses(args, output, parser, sentences)


def _write_analyses(
    args: argparse.Namespace, output: Output, parser: "ProofNetParser", sentences: Iterator[Sentence]
) -> None:
    def analyse(ahead: Iterator[Sentence]) -> Iterator["Analysis"]:
        words = (_without_punctuation(sentence.words) for sentence in ahead)
        return parser.parse_all(
            words,
            constrained=args.decoding == "constrained",
            exact=args.assignment == "exact",
            beam=args.beam,
        )

    as_json = args.format == "jsonl"
    shorten = name_shortener(input_files(args))
    outcomes: Counter[str] = Counter()
    with output.open() as stream:
        for sentence, analysis in track(with_results(sentences, analyse), "Parsing"):
            outcomes[analysis.status] += 1
            record = _record(replace(sentence, source=shorten(sentence.source)), analysis)
            line = json.dumps(record, ensure_ascii=False) if as_json else record["term"]
            write_safely(stream, (line or f"# {analysis.status}: {' '.join(sentence.words)}") + "\n")
    if outcomes["ok"] < outcomes.total():
        print(", ".join(f"{count} {status}" for status, count in outcomes.most_common()), file=sys.stderr)


def _without_punctuation(tokens: Sequence[str]) -> list[str]:
    """Extraction drops free-standing punctuation, so the parser has seen next to none."""
    return [token for token in tokens if not is_punctuation(token)]


def _record(sentence: Sentence, analysis: "Analysis") -> dict[str, Any]:
    """A failed parse keeps the types it got, if any."""
    net = analysis.net or (analysis.frame and analysis.frame.net())
    return {
        "id": sentence.id,
        **({"source": sentence.source} if sentence.source else {}),
        "tokens": sentence.words,
        "status": analysis.status,
        "words": net and net.words,
        "types": net and [str(type_) for type_ in net.types],
        "goal": net and str(net.goal),
        "links": analysis.net and analysis.net.links,
        "term": analysis.net and analysis.net.format(),
    }
