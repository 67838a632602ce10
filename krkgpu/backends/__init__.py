"""Backends fit and score, and nothing else. `base` says how; `registry` lists them."""
