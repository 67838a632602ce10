"""A strict fake of cuML 26.10. It proves our side of the call, and nothing about cuML."""

import cupy

for _error in (ImportError, OSError, RuntimeError):
    if cupy.cuda.has_fault(f"cuml-import-{_error.__name__}"):
        raise _error("libcuml.so cannot be loaded")

cupy.cuda.allocator = "rmm"  # As the real one does, for the whole process.

__version__ = "26.10.0+fake"
global_output_type = None


def set_global_output_type(output_type):
    global global_output_type
    global_output_type = output_type
