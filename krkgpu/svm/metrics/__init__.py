"""How good predictions are: the scorers that pick a winner, and a report's figures."""
