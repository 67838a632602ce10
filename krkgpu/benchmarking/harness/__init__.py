"""One benchmark from top to bottom, and the folder that it writes into. Start at `runner.py`."""
