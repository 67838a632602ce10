"""`make gpu-cost`: what the CUDA solver's critical path holds, counted with no GPU.

These are counts from the CPU harness and from the compiler. They are not times.
"""

import itertools
import json
import math
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from tabulate import tabulate

from krkgpu.solver.gpu.compiled import CompiledGpu, shared_bytes_of_block
from krkgpu.solver.gpu.entries import Points, kernel_table, patches
from krkgpu.solver.gpu.source import OPTIONS, cuda_source
from krkgpu.solver.gpu.state import PATCH, PATCH_BYTES, THREADS
from krkgpu.solver.source import KernelSource, Measure
from krkgpu.svm.kernel import Kernel
from krkgpu.svm.problem import Cell, Problem
from krkgpu.svm.search import Grid, Stage, two_stage_search
from tests.support import COARSE, FAKES, RBF_KERNEL, backend, counts, fit_all, krk_problem

# For each SM: its shared memory in KiB, of which a block reserves one, and its threads.
ARCHITECTURES = {90: (228, 2048), 89: (100, 1536)}
REGISTERS_PER_SM = 2**16
KERNELS = {"advance", "update_gradients", "fill_matrices", "compute_rows", "compute_blocks"}


class UnreadableReportError(Exception):
    """The compiler's report is not worded as expected, so no figure can be taken from it."""


class Cost(NamedTuple):
    barriers: int
    warp_exchanges: int
    dependent_reads: int


def total(costs: Iterable[Cost]) -> Cost:
    return Cost._make(sum(counts) for counts in zip(*costs, strict=True))


def chain_cost(problem: Problem, cells: list[Cell], seed: Cell | None, watch: bool) -> Cost:
    """Count the one fold's chain, with its seed fit and the updates that the grid makes for it."""
    from cupy._raw import launches

    os.environ["FAKE_GPU"] = "watch" if watch else ""
    launches.clear()
    list(backend("batch-gpu").open(problem).cross_validate(cells, seed=seed))
    return total(
        Cost(launch.barriers, launch.exchanges, launch.reads)
        for launch in launches
        if launch.name != "fill_matrices"
    )


def slowest_chain(problem: Problem, grid: Grid) -> tuple[str, Cost]:
    """That is the one with the most barriers. Counting reads is slow, so only its own are."""

    def cost(chain: tuple[float, int], watch: bool) -> Cost:
        log2_gamma, fold = chain
        return chain_cost(
            replace(problem, folds=[problem.folds[fold]]),
            cells=replace(grid, log2_gamma=[log2_gamma]).cells(RBF_KERNEL),
            seed=grid.seed(RBF_KERNEL),
            watch=watch,
        )

    chains = itertools.product(grid.log2_gamma, range(len(problem.folds)))
    slowest = max(chains, key=lambda chain: cost(chain, watch=False))
    log2_gamma, fold = slowest
    return f"the chain of log2 gamma {log2_gamma:g}, fold {fold + 1}", cost(slowest, watch=True)


def fill_cost(problem: Problem, kernels: list[Kernel]) -> Cost:
    """Count one patch of these matrices, as often as an H100 must take one after another."""
    import cupy

    os.environ["FAKE_GPU"] = "watch"
    gpu = CompiledGpu(cupy)
    Points(gpu, KernelSource(problem.x[:PATCH], Measure.SQUARED_DISTANCE)).matrices(
        gpu.send(kernel_table(kernels), np.float64)
    )
    patch = cupy._raw.launches[-1]
    in_turn = math.ceil(patches(len(problem.y)) ** 2 / gpu.resident_blocks(THREADS))
    return Cost(in_turn * patch.barriers, in_turn * patch.exchanges, in_turn * patch.reads)


def stage_costs(problem: Problem, grid: Grid) -> dict[str, Cost]:
    """Return what a stage waits for, in order."""
    costs = {}
    if seed := grid.seed(RBF_KERNEL):
        costs[f"{grid.name}: filling the seed's matrix"] = fill_cost(problem, [seed.kernel])
    kernels = list(dict.fromkeys(cell.kernel for cell in grid.cells(RBF_KERNEL)))
    costs[f"{grid.name}: filling {len(kernels)} matrices"] = fill_cost(problem, kernels)
    chain, cost = slowest_chain(problem, grid)
    costs[f"{grid.name}: {chain}"] = cost
    return costs


def default_grids(problem: Problem) -> list[Stage]:
    cpu = backend("batch-cpu")

    def evaluate(grid: Grid) -> Stage:
        return counts(cpu, problem, fit_all(cpu, problem, grid.cells(RBF_KERNEL)), grid)

    return two_stage_search(COARSE, True, evaluate)


def compiler_report(architecture: int) -> str:
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(cuda_source().encode(), b"solver.cu", 0, [], [])
    options = (
        *OPTIONS,
        "-ftz=true",
        f"-arch=sm_{architecture}",
        "--ptxas-options=-v",
        "--no-cache",
    )
    [status] = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(log.decode())
    return log.decode()


def reported(text: str, what: str) -> int:
    """Return the sum of the numbers that stand before these words."""
    numbers = re.findall(rf"(\d+) {what}", text)
    if not numbers:
        raise UnreadableReportError(f"the compiler's report does not give the {what}")
    return sum(map(int, numbers))


def kernel_resources(architecture: int, report: str) -> Iterator[dict[str, Any]]:
    """Blocks have the threads and the dynamic shared memory that they get on a full GPU."""
    shared_kib, most_threads = ARCHITECTURES[architecture]
    parts = report.split("Compiling entry function '")[1:]
    by_kernel = {part.partition("'")[0]: part for part in parts}
    if missing := sorted(KERNELS - set(by_kernel)):
        raise UnreadableReportError(f"the compiler's report lacks {', '.join(missing)}")
    for name, part in by_kernel.items():
        registers = reported(part, "registers")
        if name == "advance":
            shared = shared_bytes_of_block(
                limit_of_sm=1024 * shared_kib,
                limit_of_block=1024 * (shared_kib - 1),
                blocks_per_sm=2,
            )
        elif name == "update_gradients":
            shared = 0
        else:
            shared = PATCH_BYTES
        if "smem" in part:  # The report leaves static shared memory out where there is none.
            shared += reported(part, "bytes smem")
        by_registers = REGISTERS_PER_SM // (8 * math.ceil(registers / 8) * THREADS)
        by_shared = 1024 * shared_kib // (shared + 1024)
        yield {
            "architecture": f"sm_{architecture}",
            "kernel": name,
            "registers": registers,
            "spill_bytes": reported(part, "bytes spill stores"),
            "local_bytes": reported(part, "bytes stack frame"),
            "shared_bytes": shared,
            "blocks_per_sm": min(by_registers, by_shared, most_threads // THREADS),
        }


def main() -> None:
    try:
        kernels = [
            kernel
            for architecture in ARCHITECTURES
            for kernel in kernel_resources(architecture, compiler_report(architecture))
        ]
    except UnreadableReportError as error:
        sys.exit(f"error: {error}")
    print(tabulate(kernels, "keys", intfmt=","), end="\n\n", flush=True)
    problem = krk_problem(5000)
    costs: dict[str, Cost] = {}
    for grid in default_grids(problem):
        costs |= stage_costs(problem, grid)
    whole = total(costs.values())  # The stages run one after the other.
    rows = [(name, *cost) for name, cost in costs.items()] + [("the whole search", *whole)]
    print(tabulate(rows, ["waits for", *Cost._fields], intfmt=","), end="\n\n")
    summary = whole._asdict()
    summary["spill_bytes"] = max(each["spill_bytes"] for each in kernels)
    on_sm_90 = (each for each in kernels if each["architecture"] == "sm_90")
    print(json.dumps({**summary, "blocks_per_sm": min(e["blocks_per_sm"] for e in on_sm_90)}))


if __name__ == "__main__":
    sys.path.insert(0, str(FAKES))
    with tempfile.TemporaryDirectory() as os.environ["FAKE_GPU_CACHE"]:
        main()
