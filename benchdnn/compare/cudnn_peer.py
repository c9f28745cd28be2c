#!/usr/bin/env python3
"""Time cuDNN (through PyTorch) on shape files, taking benchdnn's flags, left to right.

Prints `perf,NAME,ROUTE,MILLISECONDS` per problem: the fastest of the routes that
do the whole job, autotuned, timed as back-to-back launches in one CUDA graph. cuDNN has no
zero points, so for int8 the time is the faster of its symmetric int8 and its f16.
"""

import argparse
import contextlib
import sys
from collections.abc import Callable

import torch
from cudnn_int8 import LAYOUTS, Unsupported, int8_route
from problems import Problem, read_problems

DTYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "u8:s8:u8": torch.float16,
}
MAX_LAUNCHES = 20
GRAPH_MS = 5.0  # slow layers get fewer launches a graph
REPLAYS = 3
Route = Callable[[], object]


def elapsed_ms(work: Route) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end))


def time_ms(route: Route) -> float:
    route()  # autotunes
    launches = max(1, min(MAX_LAUNCHES, int(GRAPH_MS / elapsed_ms(route))))
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    for _ in range(launches):
        route()
    graph.capture_end()
    return min(elapsed_ms(graph.replay) for _ in range(REPLAYS)) / launches


def routes(p: Problem, args: argparse.Namespace) -> dict[str, Route]:
    lift = max(0, 2 - len(p.i))  # cuDNN has no 1D form: give it a height of 1
    i, o, k, s = ([1] * lift + v for v in (p.i, p.o, p.k, p.s))
    dil, pad = [1] * lift + [d + 1 for d in p.d], [0] * lift + p.p
    channels_last = torch.channels_last if len(i) == 2 else torch.channels_last_3d
    layout = torch.contiguous_format if args.stag == "abx" else channels_last

    def tensor(*dims: int) -> torch.Tensor:
        return torch.randn(dims, device="cuda", dtype=DTYPES[args.dt]).to(memory_format=layout)

    x, y = tensor(args.mb, p.ic, *i), tensor(args.mb, p.oc, *o)
    w = tensor(p.ic, p.oc // p.g, *k) if args.deconv else tensor(p.oc, p.ic // p.g, *k)
    bias = torch.randn(p.oc, device="cuda", dtype=x.dtype)
    if args.deconv:
        if (args.dir, args.attr_post_ops) != ("FWD_I", "relu"):
            sys.exit("--deconv is timed only with --dir=FWD_I --attr-post-ops=relu")
        extra = [
            o[a] - ((i[a] - 1) * s[a] + (k[a] - 1) * dil[a] + 1 - 2 * pad[a]) for a in range(len(i))
        ]
        return {
            "deconv+bias+relu": lambda: torch.convolution(
                x, w, bias, s, pad, dil, True, extra, p.g
            ).relu_()
        }
    if not args.dir.startswith("FWD"):
        wanted = [args.dir == "BWD_D", args.dir == "BWD_W", False]
        return {
            "backward": lambda: torch.ops.aten.convolution_backward(
                y, x, w, None, s, pad, dil, False, [0] * len(i), p.g, wanted
            )
        }

    def conv(b: torch.Tensor | None) -> torch.Tensor:
        return torch.convolution(x, w, b, s, pad, dil, False, [0] * len(i), p.g)

    if args.attr_post_ops == "relu":
        found: dict[str, Route] = {
            "fused": lambda: torch.cudnn_convolution_relu(x, w, bias, s, pad, dil, p.g),
            "conv+bias+relu": lambda: conv(bias).relu_(),
        }
        for name in LAYOUTS if args.dt == "u8:s8:u8" else ():
            with contextlib.suppress(Unsupported):
                found[name] = int8_route(
                    name, list(x.shape), list(w.shape), list(y.shape), s, pad, dil
                )
        return found
    tf32 = torch.backends.cudnn.allow_tf32
    return {
        "cudnn": lambda: torch.cudnn_convolution(x, w, pad, s, dil, p.g, True, False, tf32),
        "torch": lambda: conv(None),
    }


def time_batch(args: argparse.Namespace) -> None:
    torch.backends.cudnn.allow_tf32 = args.attr_fpmath == "tf32"
    for p in read_problems(args.batch):
        best, name = min((time_ms(route), name) for name, route in routes(p, args).items())
        torch.cuda.empty_cache()
        print(f"perf,{p.name},{name},{best:.6f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", required=True, help="as --batch=FILE, any number of times")
    parser.add_argument("--deconv", action="store_true")
    parser.add_argument("--mb", type=int, default=1)
    parser.add_argument("--dt", choices=DTYPES, default="f16")
    parser.add_argument("--dir", choices=["FWD_I", "BWD_D", "BWD_W"], default="FWD_I")
    parser.add_argument("--stag", default="axb")
    parser.add_argument("--attr-post-ops", choices=["", "relu"], default="")
    parser.add_argument("--attr-fpmath", choices=["strict", "tf32"], default="strict")
    parser.parse_known_args()  # a wrong call ends here, before anything runs
    torch.backends.cudnn.benchmark = True
    torch.cuda.set_stream(torch.cuda.Stream())  # the default stream cannot be captured
    for end, word in enumerate(sys.argv, 1):
        if word.startswith("--batch="):
            time_batch(parser.parse_known_args(sys.argv[1:end])[0])


if __name__ == "__main__":
    main()
