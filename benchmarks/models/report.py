"""The tables and the chart of what `run.py` measured."""

import itertools
import statistics

import numpy as np

OURS, PLAIN, PEER, KERAS, OPENVINO = "tf2jax", "plain call", "peer", "Keras on JAX", "OpenVINO"
TENSORFLOWS = TF, ONEDNN, XLA = ("TF", "TF with oneDNN", "TF with XLA")
ENGINES = (OURS, PLAIN, *TENSORFLOWS, OPENVINO, PEER, KERAS)
WARM = "tf2jax, cache warm"


def _table(header, rows):
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def _quartiles(ours, theirs):
    return np.quantile(np.divide(ours, theirs), [0.25, 0.5, 0.75])


def _ratio(ours, theirs):
    low, middle, high = _quartiles(ours, theirs)
    digits = 2 + (middle < 0.1)
    return f"{middle:.{digits}f} ± {(high - low) / 2:.{digits}f}"


def _time(engine, row):
    times = row["times"]
    if engine not in times:
        return "fails" if engine in row["failed"] else ""
    milliseconds = 1e3 * np.median(times[engine])
    text = f"{milliseconds:.{int(milliseconds < 10) + int(milliseconds < 1)}f}"
    is_compared = engine != OURS and OURS in times
    return f"{text} ({_ratio(times[OURS], times[engine])})" if is_compared else text


def _start(engine, starts):
    if engine not in starts or None in starts[engine]:
        return "fails" if engine in starts else ""
    seconds, megabytes = np.transpose(starts[engine])
    text = f"{np.median(seconds):.1f} s, {np.median(megabytes):.0f} MB"
    if engine in (OURS, WARM) and None not in starts.get(PEER, [None]):
        return f"{text} ({_ratio(seconds, [start[0] for start in starts[PEER]])})"
    return text


def _rows(results):
    return [(model, row) for model, result in results.items() for row in result["rows"]]


def _tensorflows_best(times):
    return min((times[e] for e in TENSORFLOWS if e in times), key=np.median, default=None)


def text(results):
    rows = _rows(results)
    taking_part = [e for e in ENGINES if any(e in result["starts"] for result in results.values())]
    parts = [
        "Median ms. In brackets, tf2jax's time over that one, ± half the interquartile range.",
        _table(
            ["Model", "Task", "Batch", *taking_part],
            [[m, r["task"], r["batch"], *(_time(e, r) for e in taking_part)] for m, r in rows],
        ),
        "From starting the process to the first result. In brackets, the time over the peer's.",
        _table(
            ["Model", WARM, *taking_part],
            [
                [model, *(_start(engine, result["starts"]) for engine in (WARM, *taking_part))]
                for model, result in results.items()
            ],
        ),
    ]
    for task in ("inference", "gradient"):
        timed = [row["times"] for _, row in rows if row["task"] == task and OURS in row["times"]]
        rivals = {"TF's best": _tensorflows_best, OPENVINO: lambda times: times.get(OPENVINO)}
        for engine, (rival, times_of) in itertools.product((OURS, PLAIN), rivals.items()):
            pairs = [(t[engine], times_of(t)) for t in timed if engine in t and times_of(t)]
            if pairs:
                mean = statistics.geometric_mean(_quartiles(*pair)[1] for pair in pairs)
                parts.append(f"Geometric mean, {task}, {engine} over {rival}: {mean:.2f}")
    for model, row in rows:
        for engine, why in row["failed"].items():
            parts.append(f"{engine} fails on {model}, {row['task']}, batch {row['batch']}: {why}")
    return "\n\n".join(parts)


def draw(results, path):
    """For each case, tf2jax's time over that of each other engine."""
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 7), layout="constrained")
    cases = list(dict.fromkeys((model, row["batch"]) for model, row in _rows(results)))
    rivals = {"TensorFlow's best mode": "o", OPENVINO: "D", PEER: "s", KERAS: "^"}
    panels = dict(zip(("inference", "gradient"), figure.subplots(1, 2, sharey=True), strict=True))
    for model, row in _rows(results):
        times = row["times"]
        others = (_tensorflows_best(times), *map(times.get, (OPENVINO, PEER, KERAS)))
        for index, (theirs, (label, marker)) in enumerate(zip(others, rivals.items(), strict=True)):
            if theirs and OURS in times:
                low, middle, high = _quartiles(times[OURS], theirs)
                place = cases.index((model, row["batch"])) + (index - 1.5) / 5
                spread = [[middle - low], [high - middle]]
                style = {"marker": marker, "color": f"C{index}", "markersize": 4, "label": label}
                panels[row["task"]].errorbar(middle, place, xerr=spread, linestyle="", **style)
    for task, panel in panels.items():
        panel.set(title=task.capitalize(), xscale="log", ylim=(len(cases) - 0.5, -0.5))
        panel.set_xticks([0.03, 0.1, 0.3, 1, 2], ["0.03", "0.1", "0.3", "1", "2"])
        panel.set_yticks(range(len(cases)), [f"{model}, batch {batch}" for model, batch in cases])
        panel.axvline(1, color="black", linewidth=1)
        panel.grid(axis="y", alpha=0.3)
    figure.supxlabel("tf2jax's time over the other's: left of the line, tf2jax is faster", size=10)
    handles, labels = panels["inference"].get_legend_handles_labels()
    legend = dict(zip(labels, handles, strict=True))
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=4, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
