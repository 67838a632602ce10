"""The batch solver in Numba. `chain` is the place to start reading."""
