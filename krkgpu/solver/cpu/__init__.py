"""The batch solver on a processor. docs/solver.md has the method.

A task goes from `device.py` to `chains.py`, which shares the chains out through `threads.py`.
`workspace.py` then calls the C++ in ../core. A large fit goes to `large.py` and `engine.py`
instead.
"""
