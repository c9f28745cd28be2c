#!/usr/bin/env python3
"""Draws compare.py's --csv for the GPU suites: speed-ups, and shares of the roofline.

A share is the least time that the card's data sheet allows, over the time taken, as the geomean of
networks. Needs Matplotlib.
"""

import argparse
import csv
from collections import defaultdict
from math import prod
from pathlib import Path
from statistics import geometric_mean

import matplotlib.pyplot as plt
from compare import INPUTS, SUITES
from problems import Problem, read_problems

# An H200's data sheet: dense TFLOP/s, with the bytes of an element, by a word of the suite's flags.
UNITS = {"tf32": (494, 4), "--dt=f32": (67, 4), "--dt=u8": (1979, 1), "f16": (989, 2)}
TERABYTES_PER_SECOND = 4.8
OURS, PEER, LOSS = "#1f6fb2", "#9a9a9a", "#c8372d"
Row = dict[str, str]


def least_ms(p: Problem, batch: int, flags: str) -> float:
    tflops, size = next(unit for word, unit in UNITS.items() if word in flags)
    weights = p.oc * p.ic // p.g * prod(p.k)
    read = prod(min(i, o * k) for i, o, k in zip(p.i, p.o, p.k, strict=True))
    moved = size * (weights + batch * (p.ic * read + p.oc * prod(p.o)))
    return max(2 * batch * prod(p.o) * weights / tflops, moved / TERABYTES_PER_SECOND) * 1e-9


def network_totals(suite: str, rows: list[Row]) -> list[tuple[float, float, float]]:
    """For each network: our time, the peer's, and the least."""
    totals = []
    for network in sorted({row["network"] for row in rows}):
        problems = {p.name: p for p in read_problems(INPUTS / SUITES[suite].shapes / network)}
        ours = peer = least = 0.0
        for row in (row for row in rows if row["network"] == network):
            p = problems[row["layer"]]
            ours += p.count * float(row["ours_ms"])
            peer += p.count * float(row["peer_ms"])
            least += p.count * least_ms(p, int(row["mb"]), SUITES[suite].flags)
        totals.append((ours, peer, least))
    return totals


def draw(suites: dict[str, list[Row]], path: Path) -> None:
    figure, (left, right) = plt.subplots(
        1, 2, sharey=True, figsize=(10, 4.6), width_ratios=[2, 1], layout="constrained"
    )
    for y, (suite, rows) in enumerate(suites.items()):
        totals = network_totals(suite, rows)
        worst = min(float(row["ratio"]) for row in rows)
        networks = [peer / ours for ours, peer, _ in totals]
        left.scatter(
            worst, y, 30, LOSS if worst < 1 else PEER, marker="x", lw=1.2, label="worst layer"
        )
        left.scatter(networks, [y] * len(networks), 18, OURS, label="network")
        left.scatter(
            geometric_mean(networks), y, 150, "black", marker="|", label="geomean of networks"
        )
        for side, (name, colour) in enumerate([("Convoy", OURS), ("cuDNN", PEER)]):
            share = 100 * geometric_mean(total[2] / total[side] for total in totals)
            bar = right.barh(y - 0.2 + 0.4 * side, share, 0.4, color=colour, label=name)
            right.bar_label(bar, fmt=" %.0f%%", fontsize=8)
    left.axvline(1, color=LOSS, lw=0.8)
    left.set(xscale="log", title="cuDNN's time over Convoy's")
    left.set_xticks([0.5, 1, 2, 4, 8, 16, 32, 64], [f"{2.0**n:g}x" for n in range(-1, 7)])
    left.minorticks_off()
    left.set_yticks(range(len(suites)), list(suites))
    left.invert_yaxis()
    right.set(xlim=(0, 100), title="share of the roofline, %")
    for axes, entries in (left, 3), (right, 2):
        handles, labels = axes.get_legend_handles_labels()
        axes.legend(handles[:entries], labels[:entries], loc="lower right", fontsize=8)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path)
    parser.add_argument("picture", type=Path, help="a .png or .svg file to write")
    args = parser.parse_args()
    suites: dict[str, list[Row]] = defaultdict(list)
    with args.csv.open(newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            suites[row["suite"]].append(row)
    draw(suites, args.picture)


if __name__ == "__main__":
    main()
