"""Several benchmarks as one: the suite, and the survey of a host."""
