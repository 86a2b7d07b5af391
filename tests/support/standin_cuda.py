"""A stand-in CUDA driver over host memory. Calls reach it through C, with cuda.h's signatures."""

import ctypes
from ctypes import POINTER, addressof, c_int, c_size_t, c_uint64, c_void_p
from types import SimpleNamespace

_OUT_OF_MEMORY = ctypes.create_string_buffer(b"CUDA_ERROR_OUT_OF_MEMORY")
_CONTEXT = 1 << 40  # beyond 32 bits, so that a truncated pointer shows


def _function(body, *parameters):
    """Called as a library's function is: ctypes knows no types, and converts nothing for us."""
    callback = ctypes.CFUNCTYPE(c_int, *parameters)(body)
    untyped = ctypes.cast(callback, ctypes.CFUNCTYPE(c_int))
    untyped.argtypes = None
    return untyped


def _give(pointer, value):
    pointer[0] = value
    return 0


def _copy(destination, source, size):
    ctypes.memmove(destination, source, size)
    return 0


def driver(allocated):
    """`allocated` holds the live buffers by their address."""

    def allocate(pointer, size):
        if size >> 32:
            return 2
        buffer = ctypes.create_string_buffer(size)
        allocated[addressof(buffer)] = buffer
        return _give(pointer, addressof(buffer))

    def name_error(code, name):
        return _give(name, addressof(_OUT_OF_MEMORY))

    return SimpleNamespace(
        cuInit=_function(lambda flags: 0, c_int),
        cuDeviceGet=_function(_give, POINTER(c_int), c_int),
        cuDevicePrimaryCtxRetain=_function(
            lambda p, _: _give(p, _CONTEXT), POINTER(c_void_p), c_int
        ),
        cuCtxSetCurrent=_function(lambda context: context != _CONTEXT, c_void_p),
        cuCtxSynchronize=_function(lambda: 0),
        cuMemAlloc_v2=_function(allocate, POINTER(c_uint64), c_size_t),
        cuMemFree_v2=_function(lambda address: allocated.pop(address, None) is None, c_uint64),
        cuMemcpyHtoD_v2=_function(_copy, c_uint64, c_void_p, c_size_t),
        cuMemcpyDtoH_v2=_function(_copy, c_void_p, c_uint64, c_size_t),
        cuGetErrorName=_function(name_error, c_int, POINTER(c_void_p)),
    )
