"""The batch solver in CUDA C++: one block of threads for each chain, a whole stage at once."""
