"""Running backends, timing them, judging their answers and storing all that. Start at `runner`."""
