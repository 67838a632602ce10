"""From a file to a Table. The parsing is done by the standard library, scikit-learn, liac-arff."""
