"""What every backend is given: one split of the data, and what the user is told about it."""
