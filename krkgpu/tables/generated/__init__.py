"""Rows that need no file: the KRK table, and data that is drawn from a seed."""
