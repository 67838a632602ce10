"""Judging a model on its test rows: against other kinds of model, and by its columns."""
