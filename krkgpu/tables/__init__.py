"""The second product: from a file to the rows that an SVM is fitted to, and on to a model.

A row goes through four steps, in this order. `loading.py` calls the first three, and is the place
to start reading.

1. `reading/` reads a file of any format into a `Table`, whose columns hold numbers or text.
2. `choosing/` chooses the label and the features, and records what kind each is in a `Schema`.
3. `encoding/` encodes the chosen columns as numbers, and deals with missing values.
4. `splitting.py` says which rows train, and which fold holds each of those out.

One-hot encoding and scaling must learn from the training rows alone. So `encoding/inputs.py`,
which does both, is fitted after the split.

The steps hand these to each other:

- `options.py` has what the user says about a file.
- `table.py` has the `Table`, and `texts.py` a column of text in it.
- `values.py` says what one text means: a number, an amount or a gap. `dates.py` and `words.py` do
  that for dates and for free text.
- `columns.py` has the `Schema`, which is saved with a model.
- `diagnostics.py` gathers warnings and problems, so that one message can list them all.

`model.py` joins a fitted SVM to the encoding of its columns, and `export.py` writes it for other
programs. Rows that need no file come from `generated/`.
"""
