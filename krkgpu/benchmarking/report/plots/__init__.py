"""The plots. `pictures.py` says which ones a report has."""
