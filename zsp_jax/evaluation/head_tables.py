"""The head report as text for a terminal."""

import numpy as np

from zsp_jax.evaluation.head_scores import HeadMeasurements, ModelScores


def head_tables(report: HeadMeasurements) -> str:
    """Write a report on heads as tables for a terminal.

    The summaries come last, where they stay in view.
    """
    lines = []
    for model in report.models:
        for score, f1 in zip(report.scores, model.trained.f1, strict=True):
            lines += [f"{model.name}, {score}: sentence F1 by layer and head", *_grid(f1), ""]
    for model in report.models:
        lines += [f"{model.name}: the best head under each score", *_best_heads(model, report), ""]
    lines.append(f"controls, on the same {report.sentences} sentences")
    width = max(map(len, report.controls))
    lines += [f"{name:<{width}}{f1:>7.1f}" for name, f1 in report.controls.items()]
    return "\n".join([*lines, "", report.gold.describe()])


def _grid(f1: np.ndarray) -> list[str]:
    heads = "".join(f"{head:>6}" for head in range(1, f1.shape[1]))
    lines = [f"layer  mean{heads}"]
    for layer, row in enumerate(f1, 1):
        lines.append(f"{layer:>5}" + "".join(f"{value:>6.1f}" for value in row))
    return lines


def _best_heads(model: ModelScores, report: HeadMeasurements) -> list[str]:
    width = max(map(len, ["score", *report.scores]))
    lines = [f"{'score':<{width}}  layer  head     F1  random weights"]
    for index, score in enumerate(report.scores):
        f1 = model.trained.f1[index]
        layer, head = np.unravel_index(f1.argmax(), f1.shape)
        controls = list(report.baselines.values())
        untrained = "-"
        if model.untrained:
            controls.append(model.untrained.f1[index].max())
            untrained = f"{controls[-1]:.1f}"
        note = "" if f1.max() > max(controls) else "  not above the controls"
        lines.append(
            f"{score:<{width}}{layer + 1:>7}{head or 'mean':>6}{f1.max():>7.1f}{untrained:>16}{note}"
        )
    return lines
