"""Whether backends agree, and the verdict on a benchmark.

harness/head_to_head.py applies these checks. `verdict.failures` gives the exit status.
"""
