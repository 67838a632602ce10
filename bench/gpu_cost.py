"""`make gpu-cost`: what the CUDA solver's critical path holds, counted with no card.

These are counts from the CPU harness and from the compiler. They are not times.
"""

import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from cuda.bindings import nvrtc
from tabulate import tabulate

from krkgpu.solver.gpu.card import shared_bytes_of_block
from krkgpu.solver.gpu.source import OPTIONS, cuda_source
from krkgpu.solver.gpu.state import PATCH_BYTES, THREADS
from krkgpu.svm.problem import Cell, Problem
from krkgpu.svm.search import Grid, Stage, two_stage_search
from tests.support import COARSE, FAKES, RBF_KERNEL, backend, counts, fit_all, krk_problem

# For each SM: its shared memory in KiB, of which a block reserves one, and its threads.
ARCHITECTURES = {90: (228, 2048), 89: (100, 1536)}
REGISTERS_PER_SM = 2**16


class Cost(NamedTuple):
    barriers: int
    warp_exchanges: int
    dependent_reads: int
    launches: int


def chain_cost(problem: Problem, cells: list[Cell], seed: Cell | None, watch: bool) -> Cost:
    """Count the one fold's chain, with its seed fit and what the whole grid does for it."""
    from cupy._raw import launches

    os.environ["FAKE_GPU"] = "watch" * watch
    launches.clear()
    list(backend("batch-gpu").open(problem).cross_validate(cells, seed=seed))
    own = [launch for launch in launches if not launch.name.startswith("fill_")]
    totals = (
        sum(getattr(each, name) for each in own) for name in ("barriers", "exchanges", "reads")
    )
    return Cost(*totals, len(own))


def slowest_chain(problem: Problem, grid: Grid) -> tuple[str, Cost]:
    """That is the one with the most barriers. Counting reads is slow, so only its own are."""
    chains = {
        f"{grid.name}, log2 gamma {gamma:g}, fold {k + 1}": (
            replace(problem, folds=[fold]),
            replace(grid, log2_gamma=[gamma]).cells(RBF_KERNEL),
            grid.seed(RBF_KERNEL),
        )
        for gamma in grid.log2_gamma
        for k, fold in enumerate(problem.folds)
    }
    slowest = max(chains, key=lambda name: chain_cost(*chains[name], watch=False))
    return slowest, chain_cost(*chains[slowest], watch=True)


def default_grids(problem: Problem) -> list[Stage]:
    cpu = backend("batch-cpu")

    def evaluate(grid: Grid) -> Stage:
        return counts(cpu, problem, fit_all(cpu, problem, grid.cells(RBF_KERNEL)), grid)

    return two_stage_search(COARSE, True, evaluate)


def compiler_report(architecture: int) -> str:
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


def kernel_resources(architecture: int) -> Iterator[dict[str, Any]]:
    """Blocks have the threads and the dynamic shared memory that they get on a full card."""
    shared_kib, most_threads = ARCHITECTURES[architecture]
    for part in compiler_report(architecture).split("Compiling entry function '")[1:]:
        name = part.partition("'")[0]
        registers, spills, local, static = (
            sum(map(int, re.findall(rf"(\d+) {what}", part)))
            for what in ("registers", "bytes spill stores", "bytes stack frame", "bytes smem")
        )
        threads, dynamic = THREADS, 0 if name == "update_gradients" else PATCH_BYTES
        if name == "advance":
            dynamic = shared_bytes_of_block(1024 * shared_kib, 2)
        by_registers = REGISTERS_PER_SM // (-(-registers // 8) * 8 * threads)
        by_shared = 1024 * shared_kib // (static + dynamic + 1024)
        yield {
            "architecture": f"sm_{architecture}",
            "kernel": name,
            "registers": registers,
            "spill_bytes": spills,
            "local_bytes": local,
            "shared_bytes": static + dynamic,
            "blocks_per_sm": min(by_registers, by_shared, most_threads // threads),
        }


def main() -> None:
    kernels = [each for architecture in ARCHITECTURES for each in kernel_resources(architecture)]
    print(tabulate(kernels, "keys", intfmt=","), end="\n\n", flush=True)
    problem = krk_problem(5000)
    chains = dict(slowest_chain(problem, grid) for grid in default_grids(problem))
    rows = [(name, *cost) for name, cost in chains.items()]
    print(tabulate(rows, ["slowest chain", *Cost._fields], intfmt=","), end="\n\n")
    summary = dict(zip(Cost._fields, map(max, *chains.values()), strict=True))
    summary["spill_bytes"] = max(each["spill_bytes"] for each in kernels)
    on_sm_90 = (each for each in kernels if each["architecture"] == "sm_90")
    print(json.dumps({**summary, "blocks_per_sm": min(e["blocks_per_sm"] for e in on_sm_90)}))


if __name__ == "__main__":
    sys.path.insert(0, str(FAKES))
    with tempfile.TemporaryDirectory() as os.environ["FAKE_GPU_CACHE"]:
        main()
