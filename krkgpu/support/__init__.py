"""What all parts use: errors, files, limits, the machine, arrays and text."""
