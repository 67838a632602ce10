"""Tables and plots, drawn from stored results alone."""
