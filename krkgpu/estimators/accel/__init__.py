"""The patch, which puts our solver behind scikit-learn's own classes. Start at `patching.py`."""
