"""Backends fit and score, and nothing else. `protocol` says how; `registry` lists them."""
