"""The sentences and the tables of which reports are made."""
