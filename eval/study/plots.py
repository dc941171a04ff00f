"""The study's pictures. Each function returns a Matplotlib figure."""

import numpy as np
from matplotlib.figure import Figure
from measures import Measures, Setting
from plan import PREVIOUS_WORK
from tables import Table, Tables, factor_value


def english_bars(tables: Tables) -> Figure:
    """Draw Figure 1: a bar for the previous work, and one for each method's ensemble."""
    plan, language = tables.plan, tables.plan.source_language
    methods = [PREVIOUS_WORK, *plan.methods] if plan.previous_work else list(plan.methods)
    models, width = tables.source_models, 0.8 / len(methods)
    figure = Figure((max(7, 1.1 * len(models)), 3.4), layout="constrained")
    axes = figure.subplots()
    for index, method in enumerate(methods):
        places = np.arange(len(models)) + (index + 0.5) * width - 0.4
        ensemble, best_head = (
            np.array([tables.f1(tables.own(model, language, method, k=k)) for model in models], float)
            for k in (None, 1)
        )
        if method == PREVIOUS_WORK:
            axes.bar(places, best_head, width * 0.92, color="silver", label=method)
            continue
        axes.bar(places, ensemble, width * 0.92, label=f"{method}, top K")
        label = "best head alone" if method == methods[-1] else None
        axes.plot(places, best_head, "k_", markersize=12, label=label)
    right = tables.results[Setting("right", language)].sentence_f1
    axes.axhline(right, color="grey", linestyle="--", linewidth=1, label="right-branching")
    axes.set_xticks(range(len(models)), models)
    axes.set_ylabel(f"sentence F1 on {language} test")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def k_sweep(tables: Tables) -> Figure:
    """Draw dev F1 against the size of the ensemble."""
    plan, rows = tables.plan, tables.k_sweep().rows
    figure = Figure((3 * len(plan.methods) + 1.5, 3.2), layout="constrained")
    panels = figure.subplots(1, len(plan.methods), sharey=True, squeeze=False)[0]
    for axes, method in zip(panels, plan.methods, strict=True):
        for name, model in plan.models.items():
            scores = np.array([cell.ours for cell in rows[f"{name}, {method}"]], float)
            axes.plot(plan.k_sweep, scores, ".-", label=f"{name} ({model.language or 'mean'})")
        axes.set(title=method, xlabel="heads in the ensemble", xscale="log")
        axes.set_xticks(plan.k_sweep, list(map(str, plan.k_sweep)))
        axes.minorticks_off()
    panels[0].set_ylabel("sentence F1 on dev")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def head_maps(measures: Measures, model: str, method: str, languages: list[str]) -> Figure:
    """Each head's dev F1 by layer and head, with the chosen heads dotted."""
    columns = min(len(languages), 5)
    rows = -(-len(languages) // columns)
    figure = Figure((max(2.1 * columns + 0.8, 4.5), 2.1 * rows + 1), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False).ravel()
    for axes, language in zip(panels, languages, strict=False):
        setting = Setting(model, language, method, language)
        choice, job = measures.choose(setting), measures.job(setting, language, "dev")
        results, f1 = measures.heads(job, choice.score), measures.head_f1(job, choice.score)
        layers, heads = results.heads.max(0)
        extent = (-0.5, heads + 0.5, 0.5, layers + 0.5)
        image = axes.imshow(f1.mean(0).reshape(layers, -1), origin="lower", extent=extent, aspect="auto")
        axes.plot(*results.heads[choice.rows].T[::-1], "r.", markersize=3)
        axes.set_title(f"{language}: {choice.score}", fontsize="small")
        axes.locator_params(integer=True, nbins=5)
        figure.colorbar(image, pad=0.02)
    for axes in panels[len(languages) :]:
        axes.set_axis_off()
    figure.suptitle(f"{model}, {method}: dev F1 of each head")
    figure.supxlabel("head (0 is the layer's mean; dots are chosen)", fontsize="medium")
    figure.supylabel("layer", fontsize="medium")
    return figure


def factors(table: Table) -> Figure:
    """Draw each language's gain against its pretraining tokens and its sentences' length."""
    (tokens, _, words, _), gains = list(table.rows)[:4], list(table.rows)[4:]
    figure = Figure((8, 3.4), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, factor in zip(panels, (tokens, words), strict=True):
        xs = np.array(list(map(factor_value, table.rows[factor])), float)
        heights = np.array([[cell.ours for cell in table.rows[gain]] for gain in gains], float)
        for gain, ys in zip(gains, heights, strict=True):
            axes.plot(xs, ys, "o", label=gain.partition(",")[0])
        # Neighbours' labels lean apart.
        sides = [("left", "right")[rank % 2] for rank in xs.argsort().argsort()]
        for language, x, y, side in zip(table.columns, xs, np.fmax.reduce(heights), sides, strict=True):
            axes.annotate(language, (x, y), xytext=(0, 5), textcoords="offset points", ha=side)
        axes.set_xlabel(factor)
        axes.margins(0.1)
    if any(cell.published for cell in table.rows[tokens]):
        panels[0].set_xscale("log")
    panels[0].set_ylabel("gain in F1 over random trees")
    panels[0].legend()
    return figure
