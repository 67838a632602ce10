"""`python -m krkgpu`."""

import sys

from krkgpu.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
