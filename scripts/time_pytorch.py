"""Times PyTorch on a CUDA card as `anylane bench` times Anylane: the best of the runs that start within 0.2 s."""

import time
from collections.abc import Callable
from functools import partial

import torch


def best(work: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    once()
    end = time.perf_counter() + 0.2
    seconds = once()
    while time.perf_counter() < end:
        seconds = min(seconds, once())
    return seconds


torch.backends.cuda.matmul.allow_tf32 = False
print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}")
for name, dtype in [("f32", torch.float32), ("f64", torch.float64)]:
    for side in [1024, 2048, 4096, 8192]:
        a, b, c = torch.rand(3, side, side, device="cuda", dtype=dtype) * 2 - 1
        rate = 2 * side**3 / 1e9 / best(partial(torch.mm, a, b, out=c))
        print(f"matmul/{name}/{side:<8}{rate:10.0f} GFLOP/s")
