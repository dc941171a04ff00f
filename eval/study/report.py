"""Write the study's Markdown, CSV files, plots and presets."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import plots
from head_cache import FORMAT_VERSION, all_jobs
from matplotlib.figure import Figure
from measures import POOLED, Measures, Result, Setting
from tables import Cell, Table, Tables

from zsp_jax.errors import ZspError
from zsp_jax.evaluation.provenance import versions
from zsp_jax.files.writing import write_whole
from zsp_jax.parsing.preset import Member, Options, Preset, sentence_hash
from zsp_jax.parsing.provenance import TuningCorpus


def write_report(measures: Measures, results: dict[Setting, Result], folder: Path) -> None:
    """Write study.md into `folder`, with its tables as CSV files, its plots and the record of every score."""
    plan, tables = measures.plan, Tables(measures.plan, results)
    lines = [f"# {plan.title}", plan.note]
    lines.append(
        f"Unlabelled sentence F1 on test under the {plan.protocol} protocol. Dev trees chose the heads, "
        f"each method's score, and K from {', '.join(map(str, plan.sizes))}. The models read "
        f"{'their' if plan.special_tokens else 'no'} special tokens. "
        "Published figures, on PTB and SPMRL, are in brackets."
    )
    jobs = all_jobs(plan)
    if left := sum(bool(measures.cache.missing(job)) for job in jobs):
        lines.append(f"**Unfinished:** {left} of {len(jobs)} passes are not done, and their cells are empty.")
    for table in tables.all():
        lines += [f"## {table.title}", table.note, _markdown(table)]
        header = [f"{column}{suffix}" for column in table.columns for suffix in ("", " (published)")]
        rows = ([name, *(value for cell in cells for value in cell)] for name, cells in table.rows.items())
        _write_csv(folder / f"{table.name}.csv", ["row", *header], rows)
    lines.append("## Plots")
    for name, figure in _figures(measures, tables):
        file = re.sub(r"[^\w.-]+", "-", name).lower() + ".png"
        figure.savefig(folder / file, dpi=100)
        lines.append(f"![{name}]({file})")
    with write_whole(folder / "study.md") as stream:
        stream.write("\n\n".join(filter(None, lines)) + "\n")
    _write_records(measures, results, folder)


def write_presets(measures: Measures, model: str, method: str, folder: Path) -> None:
    """<language>-paper.json for each of the model's languages, and multi-paper.json for the pooled ones."""
    plan = measures.plan
    if not plan.scores_of(model, method):
        raise ZspError(f"{method} reads hidden states, which the adapter {model} does not give")
    tunings = {language: language for language in plan.languages_of(model)}
    if plan.pooled_languages and plan.models[model].language is None:
        tunings["multi"] = POOLED
    for name, tuned_on in tunings.items():
        setting = Setting(
            model, plan.pooled_languages[0] if tuned_on == POOLED else tuned_on, method, tuned_on
        )
        if not measures.is_cached(setting):
            raise ZspError(f"the preset {name}-paper needs passes that are not done yet")
        choice, jobs = measures.choose(setting), measures.tuning_jobs(setting)
        heads = measures.heads(jobs[0], choice.score).heads[choice.rows]
        dev = [(plan.languages[job.language], plan.gold[job.language, "dev"]) for job in jobs]
        Preset(
            "paper",
            (plan.models[model].name,),
            tuple(Member(0, layer, head, choice.score) for layer, head in sorted(heads.tolist())),
            Options(
                dev[0][0].punctuation, plan.pooling, plan.renormalise, special_tokens=plan.special_tokens
            ),
            tuned_on=tuple(
                TuningCorpus(source.corpus, len(gold.sentences), gold.sha256, source.licence)
                for source, gold in dev
            ),
            sentence_hashes="".join(sentence_hash(s.words) for _, gold in dev for s in gold.sentences),
        ).save(folder / f"{name}-paper.json")


def _figures(measures: Measures, tables: Tables) -> Iterator[tuple[str, Figure]]:
    yield "figure1", plots.english_bars(tables)
    yield "k-sweep", plots.k_sweep(tables)
    if tables.multilingual:
        yield "factors", plots.factors(tables.factors())
    for model in measures.plan.models:
        for method in measures.plan.methods:
            languages = measures.plan.languages_of(model)
            if done := [code for code in languages if tables.own(model, code, method) in tables.results]:
                yield f"heads {model} {method}", plots.head_maps(measures, model, method, done)


def _write_records(measures: Measures, results: dict[Setting, Result], folder: Path) -> None:
    """Every single score, and what it was measured on."""
    plan = measures.plan
    fields = ["score", "members", "dev_f1", "sentence_f1", "corpus_f1"]
    rows = ([*setting, *(getattr(result, name) for name in fields)] for setting, result in results.items())
    _write_csv(folder / "results.csv", [*Setting._fields, *fields], rows)
    rows = ([*setting, *recall] for setting, result in results.items() for recall in result.recall.items())
    _write_csv(folder / "label-recall.csv", [*Setting._fields, "label", "recall"], rows)
    data = {
        f"{language} {split}": {"sha256": gold.sha256, "account": gold.describe().splitlines()}
        for (language, split), gold in plan.gold.items()
    }
    record = {"version": FORMAT_VERSION, "protocol": plan.protocol, "data": data, "versions": versions()}
    with write_whole(folder / "provenance.json") as stream:
        json.dump(record | {"plan": plan.path.read_text(encoding="utf-8")}, stream, indent=1)


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with write_whole(path) as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(
            [round(value, 3) if isinstance(value, float) else value for value in row] for row in rows
        )


def _markdown(table: Table) -> str:
    def number(value: float) -> str:
        return str(value) if isinstance(value, int) else format(value, table.spec)

    def text(cell: Cell) -> str:
        ours = "" if cell.ours is None else number(cell.ours)
        return ours if cell.published is None else f"{ours} ({number(cell.published)})".strip()

    rows = [["", *table.columns], ["---", *["---:"] * len(table.columns)]]
    rows += [[name, *map(text, cells)] for name, cells in table.rows.items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
