"""Runs backends in their own processes, times them, judges parity and stores the results."""
