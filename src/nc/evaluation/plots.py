"""The report's figures, as SVG."""

import io
from collections.abc import Iterator

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from nc.evaluation.tables import Evaluation, Landscape, Row, Table


def figures(evaluation: Evaluation) -> Iterator[tuple[str, str]]:
    """Captions and drawings, of whatever the evaluation has data for."""
    online, *reranking = evaluation.tables
    if reranking:
        yield "Gain over plain beam search, by list size", _gain_by_size(online.rows[0], reranking)
        yield (
            "Gain over plain beam search, against time. Stars are online searches",
            _gain_by_time(online, reranking),
        )
    if landscape := evaluation.landscape:
        yield (
            f"Test BLEU of {landscape.title}. The cross marks the weights used",
            _landscape(landscape),
        )


def _gain_by_size(baseline: Row, tables: list[Table]) -> str:
    axes = _axes("n-best size", "BLEU gain")
    sizes = [table.nbest or 0 for table in tables]
    for rows in zip(*(table.rows for table in tables), strict=True):
        axes.semilogx(sizes, [row.bleu - baseline.bleu for row in rows], "o-", label=rows[0].name)
    axes.set_xticks(sizes, list(map(str, sizes)))
    axes.minorticks_off()
    return _svg(axes)


def _gain_by_time(online: Table, tables: list[Table]) -> str:
    axes = _axes("time, as a multiple of plain beam search", "BLEU gain")
    baseline = online.rows[0]

    def place(row: Row) -> tuple[float, float]:
        return (row.seconds or 0) / (baseline.seconds or 1), row.bleu - baseline.bleu

    for rows in zip(*(table.rows for table in tables), strict=True):
        [line] = axes.semilogx(*zip(*map(place, rows), strict=True), "o-", label=rows[0].name)
        for row in online.rows:
            if row.name == rows[0].name:
                axes.plot(*place(row), "*", color=line.get_color(), markersize=13)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    return _svg(axes)


def _landscape(landscape: Landscape) -> str:
    axes = _axes("channel weight", "LM weight")
    best = max(map(max, landscape.bleu))
    # A few very bad corners would otherwise take all the colours.
    levels = [best - 3 + step / 4 for step in range(13)]
    shades = axes.contourf(
        landscape.weights, landscape.weights, landscape.bleu, levels, extend="min"
    )
    axes.figure.colorbar(shades, label="BLEU", format="%.1f")
    axes.plot(*landscape.chosen, "x", color="red", markersize=10, markeredgewidth=2)
    return _svg(axes)


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure((4.4, 4), layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.25)
    return axes


def _svg(axes: Axes) -> str:
    drawn = io.StringIO()
    assert isinstance(axes.figure, Figure)
    if axes.get_legend_handles_labels()[1]:  # below the plot, so that it stays legible on a phone
        axes.figure.legend(loc="outside lower center", ncols=2, frameon=False)
    axes.figure.savefig(
        drawn, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    return drawn.getvalue()[drawn.getvalue().index("<svg") :]
