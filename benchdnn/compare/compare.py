#!/usr/bin/env python3
"""Time benchdnn beside its peer (oneDNN on the CPU, cuDNN on the GPU) in one run.

Both get the same flags and shape files. A ratio is the peer's time over ours, so above 1 we lead.
A network's time is the sum of its layers, each weighted by how often the network runs it.
"""

import argparse
import csv
import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from problems import read_problems

HERE = Path(__file__).resolve().parent
INPUTS = HERE.parent / "inputs"
LAST, PLAIN = "--stag=axb --dtag=axb", "--stag=abx --dtag=abx"
RELU = "--dir=FWD_I --attr-post-ops=relu"
INT8 = f"{RELU} --bia-dt=f32 --attr-scales=wei:per_oc {LAST}"
ZERO_POINTS = "--attr-zero-points=src:common:119+dst:common:3"


@dataclass(frozen=True)
class Suite:
    mb: int
    flags: str
    shapes: str = "shapes"  # the folder of its networks, under INPUTS

    def batch_for(self, shapes: Path) -> int:
        heavy = shapes.read_text(encoding="utf-8-sig").lstrip().startswith("# heavy")
        return max(1, self.mb // 8) if heavy else self.mb

    def flags_for(self, shapes: Path) -> list[str]:
        return [f"--mb={self.batch_for(shapes)}", *self.flags.split()]


SUITES = {
    "gpu-latency": Suite(1, f"{RELU} --dt=f16 --bia-dt=f16 {LAST}"),
    "gpu-batch": Suite(64, f"{RELU} --dt=f16 --bia-dt=f16 {LAST}"),
    "gpu-nchw": Suite(8, f"{RELU} --dt=bf16 --bia-dt=bf16 {PLAIN}"),
    "gpu-f32": Suite(8, f"{RELU} --dt=f32 --bia-dt=f32 --alg=auto {LAST}"),
    "gpu-tf32": Suite(8, f"{RELU} --dt=f32 --bia-dt=f32 --attr-fpmath=tf32 {LAST}"),
    "gpu-int8-latency": Suite(1, f"--dt=u8:s8:u8 {INT8} {ZERO_POINTS}"),
    "gpu-int8-batch": Suite(64, f"--dt=u8:s8:u8 {INT8} {ZERO_POINTS}"),
    "gpu-bwd-data": Suite(64, f"--dir=BWD_D --dt=bf16 {LAST}"),
    "gpu-bwd-weights": Suite(64, f"--dir=BWD_W --dt=bf16 {LAST}"),
    "gpu-deconv": Suite(8, f"--deconv {RELU} --dt=f16 --bia-dt=f16 {LAST}", "deconv"),
    "cpu-f32": Suite(1, f"{RELU} --dt=f32 --bia-dt=f32 --alg=auto {LAST}"),
    "cpu-direct": Suite(1, f"{RELU} --dt=f32 --bia-dt=f32 --alg=direct {LAST}"),
    "cpu-nchw": Suite(1, f"{RELU} --dt=f32 --bia-dt=f32 --alg=auto {PLAIN}"),
    "cpu-bf16": Suite(1, f"{RELU} --dt=bf16 --bia-dt=f32 {LAST}"),
    "cpu-int8": Suite(1, f"--dt=u8:s8:u8 {INT8}"),
    "cpu-int8-zp": Suite(1, f"--dt=u8:s8:u8 {INT8} {ZERO_POINTS}"),
    "cpu-int8-auto": Suite(1, f"--dt=u8:s8:u8 {INT8} {ZERO_POINTS} --alg=auto"),
    "cpu-bwd-data": Suite(8, f"--dir=BWD_D --dt=f32 --alg=auto {LAST}"),
    "cpu-bwd-weights": Suite(8, f"--dir=BWD_W --dt=f32 --alg=auto {LAST}"),
    "cpu-deconv": Suite(1, f"--deconv {RELU} --dt=f32 --bia-dt=f32 --alg=auto {LAST}", "deconv"),
}
Timings = dict[str, tuple[float, str]]  # layer name -> milliseconds, implementation
Networks = dict[Path, list[str]]  # shape file -> its flags
CSV_HEADER = "suite,network,layer,count,mb,ours_ms,peer_ms,ratio,ours_impl,peer_impl\r\n"


def run(command: list[str], networks: Networks, best: Timings) -> None:
    """Times all the networks in one process, and keeps each layer's fastest time in `best`."""
    for shapes, flags in networks.items():
        command = [*command, *flags, f"--batch={shapes}"]
    environment = {"OMP_PROC_BIND": "true", **os.environ}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode:
        output = done.stdout[-1500:] + done.stderr[-1500:]
        sys.exit(f"{' '.join(command[:2])} exited with {done.returncode}:\n{output}")
    for line in done.stdout.splitlines():
        if line.startswith("perf,"):
            name, impl, ms = line.removeprefix("perf,").rsplit(",", 2)
            name = name.split("*")[0]
            if float(ms) > 0:
                best[name] = min(best.get(name, (math.inf, "")), (float(ms), impl))


def run_cached(command: list[str], networks: Networks, cache: Path, best: Timings) -> None:
    """Each layer's time is measured once per card and set of flags."""
    card = subprocess.check_output(
        ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"], text=True
    ).strip()
    times = json.loads(cache.read_text()) if cache.exists() else {}
    known = {
        shapes: times.setdefault(f"{card} {' '.join(flags)}", {})
        for shapes, flags in networks.items()
    }
    names = {shapes: [p.name for p in read_problems(shapes)] for shapes in networks}
    missing = {
        shapes: flags
        for shapes, flags in networks.items()
        if any(name not in known[shapes] for name in names[shapes])
    }
    if missing:
        run(command, missing, best)
        for shapes in missing:
            known[shapes].update((name, best[name]) for name in names[shapes] if name in best)
        cache.write_text(json.dumps(times))
    for shapes in networks.keys() - missing.keys():
        best.update((name, tuple(known[shapes][name])) for name in names[shapes])


def single_layers(networks: Networks) -> Iterator[Networks]:
    with tempfile.TemporaryDirectory() as folder:
        layer = Path(folder, "layer")
        for shapes, flags in networks.items():
            for problem in read_problems(shapes):
                layer.write_text(problem.word, encoding="utf-8")
                yield {layer: flags}


def measure(engine: str, networks: Networks, args: argparse.Namespace) -> tuple[Timings, Timings]:
    on_cpu = engine == "cpu"
    # Each side spends as long on a layer as the other.
    ours_command = [
        args.benchdnn,
        "--mode=P",
        f"--engine={engine}",
        f"--max-ms-per-prb={60 if on_cpu else 15}",
        "--perf-template=perf,%name%,%impl%,%-time%",
        *args.extra.split(),
    ]
    peer_command = [args.onednn_peer] if on_cpu else [sys.executable, str(HERE / "cudnn_peer.py")]
    # On the GPU, starting a process costs more than timing a network. A shared CPU changes speed
    # within seconds, so there the sides alternate on each layer.
    turns = single_layers(networks) if on_cpu else [networks]
    ours: Timings = {}
    peer: Timings = {}
    for turn in turns:
        for _ in range(args.rounds or (3 if on_cpu else 1)):
            run(ours_command, turn, ours)
            if args.peer_cache and not on_cpu:
                run_cached(peer_command, turn, args.peer_cache, peer)
            else:
                run(peer_command, turn, peer)
    return ours, peer


def as_text(cell: object) -> object:
    """A spreadsheet would take a cell that starts with one of these for a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@")) else cell


def append_csv(path: Path | None, rows: list[list[object]]) -> None:
    if path:
        with path.open("a", newline="") as file:
            csv.writer(file).writerows([as_text(cell) for cell in row] for row in rows)


def compare(name: str, args: argparse.Namespace) -> None:
    suite = SUITES[name]
    files = args.shapes or sorted((INPUTS / suite.shapes).iterdir())
    problems = {shapes: read_problems(shapes) for shapes in files}
    names = [p.name for layers in problems.values() for p in layers]
    if repeated := sorted({layer for layer in names if names.count(layer) > 1}):
        sys.exit(f"{name}: more than one layer is named {', '.join(repeated)}")
    ours, peer = measure(name[:3], {shapes: suite.flags_for(shapes) for shapes in files}, args)
    if untimed := [layer for layer in names if layer not in ours or layer not in peer]:
        sys.exit(f"{name}: no time for {', '.join(untimed)}")

    ratio = {layer: peer[layer][0] / ours[layer][0] for layer in names}
    networks = []
    for shapes, layers in problems.items():
        mb = suite.batch_for(shapes)
        ours_ms, peer_ms = (sum(p.count * t[p.name][0] for p in layers) for t in (ours, peer))
        networks.append(peer_ms / ours_ms)
        print(
            f"  {shapes.name:18} --mb={mb:<3} ours {ours_ms:9.3f} ms  "
            f"peer {peer_ms:9.3f} ms  {networks[-1]:5.2f}x"
        )
        append_csv(
            args.csv,
            [
                [
                    name,
                    shapes.name,
                    p.name,
                    p.count,
                    mb,
                    ours[p.name][0],
                    peer[p.name][0],
                    round(ratio[p.name], 3),
                    ours[p.name][1],
                    peer[p.name][1],
                ]
                for p in layers
            ],
        )
    for layer in sorted(names, key=ratio.__getitem__)[: args.worst]:
        sides = (f"{ms * 1e3:9.1f} us {impl:32}" for ms, impl in (ours[layer], peer[layer]))
        print(f"    {ratio[layer]:5.2f}x {layer:20} {' '.join(sides).rstrip()}")
    trimmed = geometric_mean(sorted(networks)[:-2] or networks)
    print(
        f"{name}: {geometric_mean(networks):.2f}x geomean of networks, "
        f"{trimmed:.2f}x without the best two, "
        f"worst network {min(networks):.2f}x, worst layer {min(ratio.values()):.2f}x",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchdnn")
    parser.add_argument(
        "suites", nargs="+", choices=SUITES, metavar="SUITE", help=", ".join(SUITES)
    )
    parser.add_argument(
        "--shapes", nargs="+", type=Path, help="shape files, in place of the suite's"
    )
    parser.add_argument(
        "--onednn-peer", default="onednn_peer", help="onednn_peer.c, built against oneDNN 3"
    )
    parser.add_argument(
        "--peer-cache", type=Path, help="a JSON file of cuDNN's times, read and extended"
    )
    parser.add_argument(
        "--extra", default="", help="flags for benchdnn alone, as in --extra=--gpu-runtime=ocl"
    )
    parser.add_argument(
        "--rounds", type=int, help="alternations of ours and the peer; the fastest counts"
    )
    parser.add_argument("--worst", type=int, default=8, help="how many of the worst layers to list")
    parser.add_argument("--csv", type=Path, help="a file to write every layer's times to")
    args = parser.parse_args()
    try:
        if args.csv:
            args.csv.write_text(CSV_HEADER)
        for name in args.suites:
            compare(name, args)
    except (OSError, ValueError) as error:
        sys.exit(f"compare.py: {error}")


if __name__ == "__main__":
    main()
