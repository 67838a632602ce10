"""Step 1: read a file, or rows in memory, into a `Table`.

`files.py` tells the format and hands the file to its reader: `delimited.py`, `libsvm.py`, `arff.py`
or `parquet.py`. `workbooks.py` gives a sheet to `delimited.py`, and `frames.py` takes arrays and
data frames. A reader gives the rows in blocks, which `blocks.py` joins for training.

For `predict`, `kept.py` gives columns back as they were written.
"""
