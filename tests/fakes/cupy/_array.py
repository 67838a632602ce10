"""A device array: it never turns into a host array, or mixes with one, unless asked by name."""

import operator
import types

import numpy as np

from cupy import cuda

host_copies = []  # The number of elements in each copy to the host.


def wrap(values):
    return ndarray(np.asarray(values))


def unwrap(value):
    if isinstance(value, ndarray):
        return value._host
    if isinstance(value, tuple):
        return tuple(map(unwrap, value))
    if isinstance(value, np.ndarray | list):
        raise TypeError(f"Unsupported type {type(value)}")
    return value


def run(operation, function, *arguments, **options):
    """Do on the host what a kernel of CuPy's would."""
    values = list(map(unwrap, arguments))
    flat = [part for value in values for part in (value if isinstance(value, tuple) else [value])]
    cuda.compile_for(operation, [value for value in flat if isinstance(value, np.ndarray)])
    return function(*values, **options)


class ndarray:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, host):
        self._host, self.allocator = host, cuda.allocator
        if host.base is None:
            cuda.account_for(host)

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use .get()")

    def get(self):
        host_copies.append(self._host.size)
        return self._host.copy()

    def __getitem__(self, index):
        parts = index if isinstance(index, tuple) else [index]
        if any(isinstance(part, ndarray) for part in parts):
            return wrap(run("take", operator.getitem, self, index))
        return wrap(self._host[unwrap(index)])  # A view, which needs no kernel.

    def __setitem__(self, index, value):
        run("put", operator.setitem, self, index, value)

    def __len__(self):
        return len(self._host)

    shape = property(lambda self: self._host.shape)
    dtype = property(lambda self: self._host.dtype)
    size = property(lambda self: self._host.size)
    nbytes = property(lambda self: self._host.nbytes)
    T = property(lambda self: wrap(self._host.T))
    data = property(lambda self: types.SimpleNamespace(ptr=self._host.ctypes.data))


def _method(name):
    def call(self, *arguments, **options):
        return wrap(run(name, getattr(np.ndarray, name), self, *arguments, **options))

    return call


def _scalar(convert):
    def call(self):
        host_copies.append(1)
        return convert(self._host.item())

    return call


def _in_place(name):
    def call(self, other):
        run(name, getattr(operator, f"i{name}"), self, other)
        return self

    return call


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "matmul")
for _name in ("all", "argmax", "astype", "copy", "ravel", "reshape", "sum"):
    setattr(ndarray, _name, _method(_name))
for _name in (*_ARITHMETIC, "lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert"):
    setattr(ndarray, f"__{_name}__", _method(f"__{_name}__"))
for _name in _ARITHMETIC:
    setattr(ndarray, f"__r{_name}__", _method(f"__r{_name}__"))
    setattr(ndarray, f"__i{_name}__", _in_place(_name))
for _convert in (bool, int, float):
    setattr(ndarray, f"__{_convert.__name__}__", _scalar(_convert))
