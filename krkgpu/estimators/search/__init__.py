"""The searches. `classes.py` defines them, and `running.py` has their `fit`.

`loop.py` gives each candidate to the first of these that can take it:

1. `all_splits.py`, for a bare SVM whose gamma is the same on every split;
2. `one_split.py`, for any SVM that stands alone or ends a pipeline;
3. scikit-learn's own code, with `nested.py` speeding up any SVM deeper down.
"""
