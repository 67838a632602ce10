"""Step 3: encode the chosen columns as numbers.

`features.py` makes a matrix of the features, with a code for each category and NaN for each gap.
`rows.py` adds each row's label, weight and group, and `gaps.py` says which rows are left out.
`ranges.py` notes each feature's range, and warns of values that look like mistakes.

After the split, `scaling.py` learns from the training rows how to turn that matrix into an SVM's
inputs: it spreads categories over one-hot features, fills gaps in, and scales.
"""
