"""A backend in its own process, with the clock around it and a watch on what disturbs it."""

# The class that a backend's process holds. Its name lets that process start before it is imported.
TIMED_BACKEND = "krkgpu.benchmarking.timing.timed_backend:TimedBackend"
