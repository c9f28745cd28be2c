#!/usr/bin/env python3
"""Fits the GPU's cost models to sweeps, and rewrites src/gpu/jit/rates.c. Needs NumPy and SciPy.

A sweep is the --csv of benchdnn --mode=P --impl=all,jit --attr-candidates=N. The figure printed is
the time of the model's picks over that of the fastest configurations in the sweep.
"""

import argparse
import csv
import ctypes
import re
import shlex
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import least_squares

RATES = Path(__file__).resolve().parents[2] / "src/gpu/jit/rates.c"
RATE = re.compile(r"(\.[\w.]+ = )([\d.e+-]+),")
CYCLES_PER_MS = 1.75e6
# Only the order within a layer matters, so an error common to a layer counts this much.
COMMON_ERROR = 0.3
# Holds the rates that the sweeps say little about near their present values.
INERTIA = 0.05
Array = Any


@dataclass
class Samples:
    """Timed configurations, as indices into the library, with those of each layer together."""

    indices: Array
    cycles: Array
    layer: Array
    labels: list[tuple[str, str]]  # each layer's sweep, and benchdnn's words for it


def read_sweep(path: Path) -> dict[str, dict[str, float]]:
    """benchdnn's words for a layer -> configuration -> cycles."""
    layers: dict[str, dict[str, float]] = defaultdict(dict)
    with path.open(newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            if row["status"] == "PASSED" and row["min_ms"]:
                words = re.sub(r"^benchdnn | --impl=\S+", "", row["repro"])
                layers[words][row["impl"]] = float(row["min_ms"]) * CYCLES_PER_MS
    return layers


def strings(texts: list[str]) -> Any:
    return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts))


def load_samples(library: ctypes.CDLL, sweeps: list[Path]) -> Samples:
    rows: list[tuple[int, float, int]] = []
    labels: list[tuple[str, str]] = []
    for sweep in sweeps:
        for line, times in read_sweep(sweep).items():
            words = shlex.split(line)
            found = (ctypes.c_int * len(times))()
            library.add_samples(len(words), strings(words), len(times), strings([*times]), found)
            known = [
                (index, cycles, len(labels))
                for index, cycles in zip(found, times.values(), strict=True)
                if index >= 0
            ]
            if known:
                rows += known
                labels.append((sweep.stem, line))
    indices, cycles, layer = zip(*rows, strict=True)
    return Samples(np.array(indices, np.intc), np.array(cycles), np.array(layer), labels)


def predict(library: ctypes.CDLL, samples: Samples, rates: Array) -> Array:
    (ctypes.c_double * len(rates)).in_dll(library, "cvy_gpu_rates")[:] = rates
    cycles = np.empty(len(samples.indices))
    library.predict_samples(len(cycles), samples.indices.ctypes, cycles.ctypes)
    return cycles


def layer_minima(samples: Samples, values: Array) -> Array:
    return np.minimum.reduceat(values, np.unique(samples.layer, return_index=True)[1])


def fit(library: ctypes.CDLL, samples: Samples, rates: Array) -> Array:
    def nearness(cycles: Array) -> Array:
        return (layer_minima(samples, cycles)[samples.layer] / cycles) ** 3

    def residuals(logs: Array) -> Array:
        predicted = predict(library, samples, rates * np.exp(logs))
        # A configuration counts if it is among the fastest, or is taken for one.
        weight = np.maximum(nearness(samples.cycles), nearness(predicted))
        error = np.log(predicted / samples.cycles)
        common = np.bincount(samples.layer, weight * error) / np.bincount(samples.layer, weight)
        spread = np.sqrt(weight) * (error - (1 - COMMON_ERROR) * common[samples.layer])
        return np.concatenate([spread, INERTIA * logs])

    start = np.zeros(len(rates))
    return rates * np.exp(least_squares(residuals, start, loss="soft_l1", f_scale=0.1).x)


def report(title: str, samples: Samples, predicted: Array) -> None:
    is_pick = predicted == layer_minima(samples, predicted)[samples.layer]
    picked = layer_minima(samples, np.where(is_pick, samples.cycles, np.inf))
    loss = np.log(picked / layer_minima(samples, samples.cycles))
    sweeps = np.array([sweep for sweep, _ in samples.labels])
    means = (f"{name} {np.exp(loss[sweeps == name].mean()):.3f}" for name in np.unique(sweeps))
    print(f"{title}: {', '.join(means)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="build/tools/fit/libpredictions.so")
    parser.add_argument("sweeps", nargs="+", type=Path)
    args = parser.parse_args()

    library = ctypes.CDLL(str(args.library.resolve()))
    source = RATES.read_text()
    rates = np.array([float(value) for _, value in RATE.findall(source)])
    samples = load_samples(library, args.sweeps)
    print(f"{len(samples.cycles)} timings of {len(samples.labels)} layers")
    report("before", samples, predict(library, samples, rates))
    rates = fit(library, samples, rates)
    report("after", samples, predict(library, samples, rates))
    values = iter(rates)
    RATES.write_text(RATE.sub(lambda match: f"{match[1]}{next(values):.4g},", source))


if __name__ == "__main__":
    main()
