"""Step 3: encode the chosen columns as numbers.

`features.py` makes a matrix of the columns, with a code for each category and NaN for each gap.
`rows.py` adds each row's label, weight and group, and `gaps.py` says which rows are left out.
`ranges.py` notes each feature's range, and warns of later values that look like mistakes.

After the split, `inputs.py` learns from the training rows how to turn that matrix into an SVM's
inputs. It has `expansion.py` make features of the columns, and `scaling.py` scale them.
`decisions.py` says in words what came of that.
"""
