"""Compiling the solver to machine code. This runs as a program, and writes to standard output.

Numba optimises and emits every function by itself, and again within each of its callers. The quick
route switches that off, through Numba's private interface, so that it is all done once, here.
"""

import sys
from typing import Any

import llvmlite.binding as llvm
import numba

from krkgpu.solver.cpu.machine_code import ENTRY_POINT, PLAIN, target_machine


def leave_code_unfinished() -> None:
    from numba.core.codegen import JITCodeLibrary, JITCPUCodegen

    def skip(*arguments: Any) -> None:
        pass

    def link_only(library: Any, name: str) -> int:
        library._ensure_finalized()
        return 0

    for owner, name, replacement in (
        (JITCodeLibrary, "_optimize_final_module", skip),
        (JITCodeLibrary, "_finalize_specific", skip),
        (JITCodeLibrary, "get_pointer_to_function", link_only),
        (JITCPUCodegen, "set_env", skip),
    ):
        getattr(owner, name)  # Fails on a Numba that has changed.
        setattr(owner, name, replacement)


def solver_module() -> Any:
    from krkgpu.solver.cpu.chain import advance
    from krkgpu.solver.cpu.jit import numba_type
    from krkgpu.solver.cpu.state import Chain, Face, WorkingSet

    @numba.cfunc(numba.void(*map(numba_type, (Chain, WorkingSet, Face, int))))
    def entry(chain: Chain, ws: WorkingSet, face: Face, turns: int) -> None:
        advance(chain, ws, face, turns)

    module = llvm.parse_assembly(entry.inspect_llvm())
    for value in (*module.functions, *module.global_variables):
        if value.name == entry.native_name:
            value.name = ENTRY_POINT
        elif not value.is_declaration and not value.name.startswith("llvm."):
            value.linkage = "internal"
    return module


def machine_code(module: Any) -> bytes:
    machine, tuning = target_machine(), llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = tuning.slp_vectorization = False  # The lanes say what is wanted.
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    outside = [f.name for f in module.functions if f.is_declaration and "llvm." not in f.name]
    if outside:  # Such as the raising of an exception, which needs Numba's runtime.
        raise RuntimeError(f"the compiled solver calls {', '.join(outside)}")
    return bytes(machine.emit_object(module))


if __name__ == "__main__":
    if PLAIN not in sys.argv:
        leave_code_unfinished()
    sys.stdout.buffer.write(machine_code(solver_module()))
