"""The first product: scikit-learn's estimators and searches, on our solver.

`svm.py` has SVC and SVR, and is the place to start. `search/` has the searches, `accel/` the patch
that speeds up a script, and `saved.py` a saved model as a pipeline. Nothing is imported here, since
the patch must load before NumPy does.
"""
