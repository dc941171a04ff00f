"""The paper's figure and tables from our results, with the published figures beside them."""

import tomllib
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from measures import POOLED, Result, Setting
from plan import PREVIOUS_WORK, Plan
from scipy.stats import spearmanr

ENGLISH_LABELS = ("SBAR", "NP", "VP", "PP", "ADJP", "ADVP")
BASELINE_NAMES = {
    "random": "Random",
    "balanced": "Balanced",
    "left": "Left-branching",
    "right": "Right-branching",
    "oracle": "Best binary tree",
}


class Cell(NamedTuple):
    """Our figure and the paper's. Either may be missing."""

    ours: float | None = None
    published: float | None = None


class Table(NamedTuple):
    """Each row has a name and a cell for each column. `spec` formats our figures."""

    name: str
    title: str
    note: str
    columns: list[str]
    rows: dict[str, list[Cell]]
    spec: str = ".1f"


class Tables:
    """Arranges a study's results as the paper does."""

    def __init__(self, plan: Plan, results: dict[Setting, Result]) -> None:
        self.plan, self.results = plan, results
        self.published = tomllib.loads(Path(__file__).with_name("published.toml").read_text(encoding="utf-8"))
        self.multilingual = [name for name, model in plan.models.items() if model.language is None]
        self.source_models = [name for name in plan.models if plan.source_language in plan.languages_of(name)]
        # The paper's Tables 4 and 5 use the chart methods only.
        charts = [name for name, scores in plan.methods.items() if not scores[0].startswith("topdown")]
        self.chart_methods = charts or list(plan.methods)

    def all(self) -> Iterator[Table]:
        """Yield each table that has any figure of ours."""
        makers = [self.figure_1, self.table_2, self.table_3, self.transfer, self.pooled]
        makers += [self.choices, self.distances, self.k_sweep]
        makers += [self.table_4, self.table_5, self.factors, self.correlations]
        for make in makers:
            table = make()
            if any(cell.ours is not None for row in table.rows.values() for cell in row):
                yield table

    def own(self, model: str, language: str, method: str, **changes: Any) -> Setting:
        """Name the setting that is tuned on its own language, with any `changes`."""
        return Setting(model, language, method, language)._replace(**changes)

    def f1(self, setting: Setting) -> float | None:
        """Give a setting's test F1, or None if its passes are not done."""
        return self.results[setting].sentence_f1 if setting in self.results else None

    def figure_1(self) -> Table:
        """Compare the previous work, each method's best head, and its ensemble."""
        plan, language = self.plan, self.plan.source_language
        cases: dict[str, tuple[str, int | None]] = (
            {PREVIOUS_WORK: (PREVIOUS_WORK, 1)} if plan.previous_work else {}
        )
        cases |= {f"{method}, K=1": (method, 1) for method in plan.methods}
        cases |= {f"{method}, top K": (method, None) for method in plan.methods}
        rows = {
            model: [Cell(self.f1(self.own(model, language, method, k=k))) for method, k in cases.values()]
            for model in self.source_models
        }
        note = f"Right-branching scores {self.f1(Setting('right', language)):.1f}."
        if plan.previous_work:
            note += f" {PREVIOUS_WORK} is the best single head or layer, read without special tokens."
        title = f"Figure 1: the best head and the ensemble ({language})"
        return Table("figure1", title, note, list(cases), rows)

    def table_2(self) -> Table:
        """Compare each language's own models, the plan's and the paper's, with the four baselines."""
        plan = self.plan
        rows: dict[str, list[Cell]] = {}
        for language in plan.languages:
            models = [name for name, model in plan.models.items() if model.language == language]
            models += [name for name, scores in self.published["own"].items() if list(scores) == [language]]
            if not models:
                continue
            for name in ("random", "balanced", "left", "right"):
                rows[f"{language}: {BASELINE_NAMES[name]}"] = [self._baseline(name, language)] * len(
                    plan.methods
                )
            for model in models:
                rows[f"{language}: {model}"] = [
                    self._own_cell(model, language, method) for method in plan.methods
                ]
        return Table("table2", "Table 2: monolingual models", "", list(plan.methods), rows)

    def table_3(self) -> Table:
        """Compare the multilingual models with the baselines and with the monolingual model best on dev."""
        languages = self.plan.languages
        rows = {
            title: [self._baseline(name, code) for code in languages]
            for name, title in BASELINE_NAMES.items()
        }
        for method in self.plan.methods:
            rows[f"Best monolingual, {method}"] = [self._best_monolingual(code, method) for code in languages]
        for model in self.multilingual:
            for method in self.plan.methods:
                rows[f"{model}, {method}"] = [self._own_cell(model, code, method) for code in languages]
        return self._by_language("table3", "Table 3: multilingual models, tuned on each language", "", rows)

    def transfer(self) -> Table:
        """Score every language with the heads that the source language chose."""
        source = self.plan.source_language
        rows: dict[str, list[Cell]] = {}
        for model in self.multilingual:
            for method in self.plan.methods:
                cells = rows[f"{model}, {method}"] = []
                for code in self.plan.languages:
                    own = self._published(method, "own", model, code)
                    change = 0.0 if code == "en" else self._published(method, "transfer", model, code)
                    theirs = (
                        None if own is None or change is None or source != "en" else round(own + change, 1)
                    )
                    cells.append(Cell(self.f1(self.own(model, code, method, tuned_on=source)), theirs))
        note = "The paper gives the change from tuning on each language; here it is added to that score."
        return self._by_language("table3-transfer", f"Table 3: heads chosen on {source} alone", note, rows)

    def pooled(self) -> Table:
        """Score every language with the heads that the pooled languages chose together."""
        rows = {
            f"{model}, {method}": [
                Cell(self.f1(self.own(model, code, method, tuned_on=POOLED))) for code in self.plan.languages
            ]
            for model in self.multilingual
            for method in self.plan.methods
        }
        note = f"Chosen on {', '.join(self.plan.pooled_languages)} together. This is not in the paper."
        return self._by_language("pooled", "One set of heads for all languages", note, rows)

    def choices(self) -> Table:
        """Show which score and how many heads each language's dev trees chose."""
        rows: dict[str, list[Cell]] = {}
        for model, method, score in self._scores():
            cells = rows[f"{model}, {method}: {score}"] = []
            for code in self.plan.languages:
                result = self.results.get(self.own(model, code, method))
                cells.append(Cell(result.members if result and result.score == score else None))
        chosen = {name: cells for name, cells in rows.items() if any(cell.ours for cell in cells)}
        note = "K, in the row of the score that was chosen with it."
        return Table("choices", "What the dev trees chose", note, list(self.plan.languages), chosen)

    def distances(self) -> Table:
        """Score each of a method's scores apart, so that the distances can be compared."""
        rows = {
            f"{model}, {method}: {score}": [
                Cell(self.f1(self.own(model, code, method, only_score=score))) for code in self.plan.languages
            ]
            for model, method, score in self._scores()
        }
        note = "Test F1, with the heads and K chosen on dev for each score. No choice rests on this table."
        return self._by_language("distances", "Each distance alone", note, rows)

    def k_sweep(self) -> Table:
        """Give the dev F1 at each size of the ensemble."""
        plan = self.plan
        rows = {
            f"{model}, {method}": [
                Cell(
                    _mean(
                        self._dev_f1(self.own(model, code, method, k=k)) for code in plan.languages_of(model)
                    )
                )
                for k in plan.k_sweep
            ]
            for model in plan.models
            for method in plan.methods
        }
        note = (
            "Dev F1 with the best score, averaged over each model's languages. results.csv has the test F1."
        )
        return Table("k-sweep", "The size of the ensemble", note, [f"K={k}" for k in plan.k_sweep], rows)

    def table_4(self) -> Table:
        """Give F1 and recall by label in the source language, beside published unsupervised parsers."""
        language = self.plan.source_language
        settings = {"Right-branching": Setting("right", language)}
        for coo in (False, True):
            for model in self.source_models:
                if best := self._best_on_dev([model], language, self.chart_methods):
                    settings[f"{model} + COO" if coo else model] = best._replace(coo=coo)
        published = self.published["english"] if language == "en" else {}
        rows = {}
        for name in {**settings, **published}:
            ours: list[float | None] = [None] * 7
            if name in settings:
                result = self.results[settings[name]]
                ours = [result.sentence_f1, *map(result.recall.get, ENGLISH_LABELS)]
            rows[name] = list(map(Cell, ours, published.get(name, [None] * 7)))
        note = "Each model has the chart method that is best on dev. COO favours right-branching trees."
        if published:
            note += (
                " PRPN, ON-LSTM and the two PCFGs are trained on PTB's own text, without its trees."
                " The other rows read a frozen model that was pretrained on far more text,"
                " and gold trees choose its heads."
            )
        return Table(
            "table4", f"Table 4: F1 and label recall ({language})", note, ["F1", *ENGLISH_LABELS], rows
        )

    def table_5(self) -> Table:
        """Give the recall of noun and verb phrases in each language that labels them."""
        chosen = {
            code: best
            for code in self.plan.languages
            if (best := self._best_on_dev(self.multilingual, code, self.chart_methods))
            and {"NP", "VP"} & self.results[best].recall.keys()
        }
        rows: dict[str, list[Cell]] = {}
        for label in ("NP", "VP"):
            for code, setting in chosen.items():
                ours, random = (self.results[s].recall.get(label) for s in (setting, Setting("random", code)))
                recall, gain = self.published["recall"][label].get(code, (None, None))
                rows.setdefault(label, []).append(Cell(ours, recall))
                rows.setdefault(f"{label}, gain over random", []).append(Cell(_minus(ours, random), gain))
        note = (
            "Best on dev: " + "; ".join(f"{code} {s.model}, {s.method}" for code, s in chosen.items()) + "."
        )
        return Table("table5", "Table 5: recall of noun and verb phrases", note, list(chosen), rows, ".0f")

    def factors(self) -> Table:
        """List what may explain each language's gain over random trees, and that gain."""
        published, languages = self.published["factors"], self.plan.languages
        lengths = {
            code: [len(s.tree.words) for s in self.plan.gold[code, "test"].sentences] for code in languages
        }
        rows = {
            "XLM-R's pretraining tokens (M)": [
                Cell(None, published["tokens"].get(code)) for code in languages
            ],
            "XLM-R's pretraining text (GiB)": [Cell(None, published["size"].get(code)) for code in languages],
            "Mean words": [Cell(fmean(lengths[code]), published["length"].get(code)) for code in languages],
            "Test sentences": [
                Cell(len(lengths[code]), published["sentences"].get(code)) for code in languages
            ],
        }
        for model in self.multilingual:
            rows[f"{model}, gain over random"] = [self._gain(model, code) for code in languages]
        note = f"Gains are those of the {self.chart_methods[0]} method."
        return Table("factors", "Factors", note, list(languages), rows)

    def correlations(self) -> Table:
        """Correlate each factor with each model's gain."""
        factors = list(self.factors().rows.items())
        columns, gains = factors[:4], factors[4:]
        rows = {}
        for name, gain in gains:
            rows[name] = [
                Cell(
                    _rank_correlation(map(factor_value, factor), (cell.ours for cell in gain)),
                    _rank_correlation((cell.published for cell in factor), (cell.published for cell in gain)),
                )
                for _, factor in columns
            ]
        note = (
            "Spearman's correlation across languages; in brackets, the same computed from the published "
            "figures. With about ten languages, a value within ±0.7 could be chance."
        )
        return Table("correlations", "Factor analysis", note, [name for name, _ in columns], rows, "+.2f")

    def _scores(self) -> Iterator[tuple[str, str, str]]:
        """Each model and method with each of its scores."""
        for model, method in product(self.plan.models, self.plan.methods):
            for score in self.plan.scores_of(model, method):
                yield model, method, score

    def _dev_f1(self, setting: Setting) -> float | None:
        return self.results[setting].dev_f1 if setting in self.results else None

    def _by_language(self, name: str, title: str, note: str, rows: dict[str, list[Cell]]) -> Table:
        means = {row: [*cells, Cell(*map(_mean, zip(*cells, strict=True)))] for row, cells in rows.items()}
        return Table(name, title, note, [*self.plan.languages, "mean"], means)

    def _published(self, method: str, *keys: str) -> float | None:
        found: Any = self.published
        for key in keys:
            found = found.get(key, {})
        return dict(zip(self.published["methods"], found, strict=False)).get(method)

    def _own_cell(self, model: str, language: str, method: str) -> Cell:
        return Cell(
            self.f1(self.own(model, language, method)), self._published(method, "own", model, language)
        )

    def _baseline(self, name: str, language: str) -> Cell:
        return Cell(self.f1(Setting(name, language)), self.published["baselines"].get(name, {}).get(language))

    def _best_monolingual(self, language: str, method: str) -> Cell:
        models = [name for name, model in self.plan.models.items() if model.language == language]
        best = self._best_on_dev(models, language, [method])
        return Cell(self.f1(best) if best else None, self._published(method, "best_monolingual", language))

    def _best_on_dev(self, models: Sequence[str], language: str, methods: Sequence[str]) -> Setting | None:
        settings = (self.own(model, language, method) for model in models for method in methods)
        done = [setting for setting in settings if setting in self.results]
        return max(done, key=lambda setting: self.results[setting].dev_f1 or 0, default=None)

    def _gain(self, model: str, language: str) -> Cell:
        score = self._own_cell(model, language, self.chart_methods[0])
        return Cell(*map(_minus, score, self._baseline("random", language)))


def factor_value(cell: Cell) -> float | None:
    """Pretraining sizes are known only from the paper."""
    return cell.published if cell.ours is None else cell.ours


def _mean(values: Iterable[float | None]) -> float | None:
    """None unless every value is there: a mean over fewer languages would not be comparable."""
    values = list(values)
    known = [value for value in values if value is not None]
    return fmean(known) if len(known) == len(values) else None


def _minus(a: float | None, b: float | None) -> float | None:
    return None if a is None or b is None else a - b


def _rank_correlation(xs: Iterable[float | None], ys: Iterable[float | None]) -> float | None:
    pairs = [pair for pair in zip(xs, ys, strict=True) if None not in pair]
    if len(pairs) < 3 or any(len(set(values)) < 3 for values in zip(*pairs, strict=True)):
        return None
    return float(spearmanr(pairs).statistic)
