"""The third product: one search, run and timed on several backends, with evidence that they agree.

`krkgpu run` is the case of one backend. Start at `harness/runner.py`. It is given `settings.py`,
and stores `results.py`, from which `report/` draws everything.
"""
