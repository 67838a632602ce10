"""RBF-SVM model selection on CPU and GPU, with evidence that the answers agree.

The public interface is the command line and the names in `__all__`. Submodules are internal.
"""

from krkgpu.version import __version__

__all__ = ["__version__"]
