"""Chains of many rows, solved by products of the kernel in place of stored kernel rows.

`chain.py` is the place to start reading. "Large fits" in docs/solver.md explains the method.
"""
