"""The Python side of the CPU solver: it builds, loads and schedules the C++ in solver/core.

The section "On the CPU" of docs/solver.md says what each file does.
"""
