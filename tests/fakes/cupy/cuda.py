"""The driver, the devices and the memory pool of the fake CuPy."""

import contextlib
import os
import threading
import types
import weakref

DEVICES = 2
_REDUCTIONS = ("all", "argmax", "sum")
taken_by_others = 0
devices_used = set()  # Those on which anything was computed.
_thread = threading.local()  # Each thread has its own current device, and starts on device 0.
allocator = "cupy"
compiled = []  # What a real CuPy would have compiled, in order.


class CUDARuntimeError(RuntimeError):
    pass


class OutOfMemoryError(MemoryError):
    pass


class CompileException(Exception):
    pass


def has_fault(name):
    return name in os.environ.get("FAKE_GPU", "").split(",")


def require_driver():
    if has_fault("no-driver"):
        raise CUDARuntimeError("cudaErrorInsufficientDriver: CUDA driver version is insufficient")


def _current_device():
    require_driver()
    return getattr(_thread, "device", 0)


def require_sound_gpu():
    devices_used.add(_current_device())
    if has_fault(f"card-{_current_device()}-broken"):
        raise CUDARuntimeError("cudaErrorECCUncorrectable: uncorrectable ECC error encountered")


def compile_for(operation, arrays):
    """CuPy compiles for each operation, type and number of axes. Unless CUPY_ACCELERATORS leaves
    CUB out, a reduction of 128 elements or more also compiles for each size of block."""
    require_sound_gpu()
    key = operation, *((array.dtype.name, array.ndim) for array in arrays)
    if operation in _REDUCTIONS and "cub" in os.environ.get("CUPY_ACCELERATORS", "cub"):
        length = arrays[0].shape[-1] if arrays[0].ndim else 1
        key += (length >= 128 and min(length - 1, 2047).bit_length(),)
    if key not in compiled:
        compiled.append(key)


@contextlib.contextmanager
def using_allocator(malloc):
    global allocator
    before, allocator = allocator, malloc()
    try:
        yield
    finally:
        allocator = before


def gpu_bytes():
    return int(os.environ.get("FAKE_GPU_BYTES", 2 * 10**9))


class _Pool:
    used = peak = 0

    def malloc(self):
        return "cupy"

    def free_all_blocks(self):
        pass

    def release(self, size):
        self.used -= size


_pool = _Pool()


def get_default_memory_pool():
    return _pool


def require_free_memory(size):
    if _pool.used + size > gpu_bytes() or (has_fault("out-of-memory") and size > 10**5):
        raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")


def account_for(host):
    require_free_memory(host.nbytes)
    _pool.used += host.nbytes
    _pool.peak = max(_pool.peak, _pool.used)
    weakref.finalize(host, _pool.release, host.nbytes)


class Device:
    def __init__(self, number=None):
        self.id = _current_device() if number is None else number

    def use(self):
        _thread.device = self.id

    def __enter__(self):
        self._before = _current_device()
        self.use()
        return self

    def __exit__(self, *error):
        _thread.device = self._before

    def synchronize(self):
        require_driver()

    @property
    def mem_info(self):
        return gpu_bytes() - _pool.used - taken_by_others, gpu_bytes()

    @property
    def attributes(self):
        """Those of an H100, with `consumer` of an RTX 4090, or with `pascal` of a GTX 1080."""
        if has_fault("consumer"):
            sms, kib_of_sm, kib_of_block, ratio = 128, 100, 99, 64
        elif has_fault("pascal"):
            sms, kib_of_sm, kib_of_block, ratio = 20, 96, 48, 32
        else:
            sms, kib_of_sm, kib_of_block, ratio = 132, 228, 227, 2
        return {
            "MultiProcessorCount": sms,
            "MaxSharedMemoryPerMultiprocessor": 1024 * kib_of_sm,
            "MaxSharedMemoryPerBlockOptin": 1024 * kib_of_block,
            "KernelExecTimeout": int(has_fault("consumer")),
            "SingleToDoublePrecisionPerfRatio": ratio,
        }


def _device_count():
    require_driver()
    return DEVICES


runtime = types.SimpleNamespace(
    getDevice=_current_device,
    getDeviceCount=_device_count,
    getDeviceProperties=lambda k: {"name": b"Fake GPU %d" % k, "totalGlobalMem": gpu_bytes()},
    driverGetVersion=lambda: 13000,
    runtimeGetVersion=lambda: 12090,
    CUDARuntimeError=CUDARuntimeError,
)
compiler = types.SimpleNamespace(CompileException=CompileException)
