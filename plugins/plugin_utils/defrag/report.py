"""A comparison as rows, and as one HTML page that needs no other file."""

from __future__ import annotations

import html
import io
from collections.abc import Iterable, Sequence

from . import compare
from .compare import Run

COLUMNS = ("Policy", "Waste (core-h)", "Mean wait (min)", "p95 wait (min)", "Started", "Work (core-h)", "Settings")
RULE = (
    "Waits and starts are those of multicore jobs. Each rival is shown at its least waste among the settings\n"
    "whose mean wait is no longer than Paddock's, or else at its quickest."
)
MARKERS = {"none": "s", "condor_defrag": "o", "ral": "^", "paddock": "*"}
STYLE = (
    "body{font:16px system-ui;max-width:75em;margin:2em auto;padding:0 1em}svg{max-width:100%;height:auto}"
    "table{border-collapse:collapse}td,th{padding:.2em .6em;border-bottom:1px solid #ccc;text-align:left}"
)


def summary(runs: Sequence[Run]) -> list[Run]:
    return [compare.best(runs, policy) for policy in MARKERS]


def row(run: Run) -> list[str]:
    settings = " ".join(
        f"{key}={value if isinstance(value, str) else round(value or 0, 2)}" for key, value in run["settings"].items()
    )
    return [
        run["policy"],
        f"{run['waste_core_hours']:.1f}",
        *(f"{run[key] / 60:.0f}" for key in ("large_wait_mean_s", "large_wait_p95_s")),
        f"{run['large_started']}/{run['large_jobs']}",
        f"{run['throughput_core_hours']:.0f}",
        "defaults" if run["policy"] == "paddock" else settings,
    ]


def _plot(runs: Sequence[Run]) -> str:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 5), layout="tight")
    axes = figure.subplots()
    for policy, marker in MARKERS.items():
        own = [run for run in runs if run["policy"] == policy]
        waits, wastes = [run["large_wait_mean_s"] / 60 for run in own], [run["waste_core_hours"] for run in own]
        axes.scatter(waits, wastes, s=260 if policy == "paddock" else 30, marker=marker, label=policy)
    axes.set_xscale("symlog", linthresh=1)
    axes.set_yscale(
        "symlog",
        linthresh=max(min((run["waste_core_hours"] for run in runs if run["waste_core_hours"]), default=1), 0.1),
    )
    axes.set(xlabel="Mean wait of multicore jobs (minutes)", ylabel="Waste (core-hours)")
    axes.grid(alpha=0.3)
    axes.legend()
    svg = io.StringIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return svg.getvalue()[svg.getvalue().index("<svg") :]


def _table(runs: Iterable[Run]) -> str:
    rows = [("th", COLUMNS), *(("td", row(run)) for run in runs)]
    lines = ("".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) for tag, cells in rows)
    return "<table>" + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table>"


def page(runs: Sequence[Run], about: str) -> str:
    every = sorted(runs, key=lambda run: (run["policy"], run["waste_core_hours"]))
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Defragmentation compared</title><style>{STYLE}</style>
<h1>Defragmentation compared</h1><p>{html.escape(about)}</p>
{_table(summary(runs))}<p>{html.escape(RULE)}</p>
<h2>Waste against wait</h2><p>Each point is one setting. Lower and further left is better.</p>{_plot(runs)}
<h2>Every run</h2>{_table(every)}</html>
"""
