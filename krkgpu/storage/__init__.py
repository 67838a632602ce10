"""What is written to disk, and how the files of earlier releases are opened.

`records.py` and `model_file.py` read and write today's formats. `upgrades.py` has the steps from
the older ones. `old_modules.py` and `old_pickles.py` open old pickles. Nothing outside this package
knows an old format.
"""
