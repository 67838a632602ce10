"""What scikit-learn's own SVC and SVR call under the patch, in place of LIBSVM."""

from collections.abc import Callable
from typing import Any

from krkgpu.api.solving import SVC_METHODS, SVR_METHODS
from krkgpu.backends.stock import is_patch_suspended

_METHODS = {"SVC": SVC_METHODS, "SVR": SVR_METHODS}


def call(
    estimator: Any, class_name: str, name: str, stock: Callable[..., Any], *given: Any, **named: Any
) -> Any:
    """Call our version of a method, or the stock one while the patch is suspended."""
    method = stock if is_patch_suspended() else _METHODS[class_name].get(name, stock)
    return method(estimator, *given, **named)
