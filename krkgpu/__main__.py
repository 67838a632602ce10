"""`python -m krkgpu`."""

from krkgpu.cli.main import program

if __name__ == "__main__":
    program()
