#!/usr/bin/env python3
"""Times a timm model with random weights, before and after convoy.torch.accelerate.

On the CPU in f32, beside ONNX Runtime; on a GPU in f16, in CUDA graphs. The contenders take turns,
and each time is the median of all rounds.
"""

import argparse
import copy
import functools
import io
import statistics
import time
import timeit
import warnings
from collections.abc import Callable

import numpy as np
import timm
import torch

import convoy
import convoy.torch

Run = Callable[[], object]


def on_onnx_runtime(model: torch.nn.Module, x: torch.Tensor) -> Run:
    import onnxruntime

    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (x,), file, input_names=["x"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file.getvalue(), options, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"x": x.numpy()})


def in_graph(model: torch.nn.Module, x: torch.Tensor) -> Run:
    graph = torch.cuda.CUDAGraph()
    for _ in range(3):
        model(x)
    with torch.cuda.graph(graph):
        model(x)
    return lambda: graph.replay()


def milliseconds(run: Run, on_gpu: bool) -> float:
    calls = 100 if on_gpu else 3
    time.sleep(0.25)  # until the previous contender's idle threads have stopped spinning
    run()
    start = time.perf_counter()
    for _ in range(calls):
        run()
    if on_gpu:
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls * 1e3


def time_tiny_calls(device: str) -> None:
    x, w = np.ones((1, 4, 4, 4), np.float32), np.ones((4, 4, 3, 3), np.float32)
    tensors = [torch.tensor(each, device=device) for each in (x, w)]
    for name, (data, weights) in (("NumPy", (x, w)), (f"PyTorch, {device}", tensors)):
        names = {"layer": convoy.Conv(weights, padding=1), "x": data}
        seconds = statistics.median(timeit.repeat("layer(x)", number=500, repeat=21, globals=names))
        print(f"a tiny Conv call ({name}): {seconds / 500 * 1e6:.1f} us")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="resnet50")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    on_gpu = options.device == "cuda"
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True

    x = torch.randn(options.batch, 3, 224, 224).to(options.device)
    x = x.half() if on_gpu else x
    model = timm.create_model(options.model).eval().to(x)
    last = {"memory_format": torch.channels_last}
    contenders = {
        "PyTorch": (model, x),
        "PyTorch, channels-last": (copy.deepcopy(model).to(**last), x.to(**last)),
        "Convoy": (convoy.torch.accelerate(model), x),
    }
    runs: dict[str, Run] = {
        name: in_graph(module, data) if on_gpu else functools.partial(module, data)
        for name, (module, data) in contenders.items()
    }
    if not on_gpu:
        runs["ONNX Runtime"] = on_onnx_runtime(model, x)
    times: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(options.rounds):
        for name, run in runs.items():
            times[name].append(milliseconds(run, on_gpu))

    where = torch.cuda.get_device_name() if on_gpu else f"{torch.get_num_threads()} CPU threads"
    print(f"{options.model}, batch {options.batch}, {x.dtype}, {where}, torch {torch.__version__}")
    medians = {name: statistics.median(each) for name, each in times.items()}
    for name, median in medians.items():
        print(f"{name:24}{median:9.3f} ms {median / medians['Convoy']:6.2f}x Convoy's")
    time_tiny_calls(options.device)


if __name__ == "__main__":
    main()
