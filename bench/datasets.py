"""Write a generated set to a file: python -m bench.datasets NAME ROWS FEATURES FILE

`text` has 100 values a row and is written as LIBSVM text; the others are CSV.
"""

import sys
from pathlib import Path

import numpy as np

from krkgpu.tables.export import rows_text
from krkgpu.tables.generated.synthetic import generated, text_like

if __name__ == "__main__":
    name, rows, features, path = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4])
    if name == "text":
        path.write_text(rows_text(*text_like(rows, features, 100), [0, 1]), "utf-8")
    else:
        np.savetxt(path, np.column_stack(generated(name, rows, features)), "%.8g", ",")
