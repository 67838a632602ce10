"""From the rules of chess, or from a file, to scaled training and test rows."""
