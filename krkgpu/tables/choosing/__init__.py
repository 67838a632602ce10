"""Step 2: choose the label and the features, and decide what kind each column is.

For a training table, `training.py` makes the `Schema`. It asks `labels.py` for the classes, and
`kinds.py` for the kind of each feature. For any later table, `matching.py` finds the columns that
the schema has.
"""
