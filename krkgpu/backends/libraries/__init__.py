"""Other libraries as backends. They fit one model at a time, and `fitting.py` drives them."""
