"""A stand-in CUDA driver over host memory. Calls reach it through C, with cuda.h's signatures."""

import ctypes
import itertools
import struct
from ctypes import POINTER, addressof, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from types import SimpleNamespace

from . import ptx

_INVALID, _OUT_OF_MEMORY, _NOT_PERMITTED = 1, 2, 800
_ERRORS = {
    _INVALID: ctypes.create_string_buffer(b"CUDA_ERROR_INVALID_VALUE"),
    _OUT_OF_MEMORY: ctypes.create_string_buffer(b"CUDA_ERROR_OUT_OF_MEMORY"),
    _NOT_PERMITTED: ctypes.create_string_buffer(b"CUDA_ERROR_NOT_PERMITTED"),
}
_GRANULE = 2 << 20
# CUmemAllocationProp: pinned, with a fabric handle, on device 0, and open to RDMA.
_ON_FABRIC = struct.pack("iiiiPBBH4x", 1, 8, 1, 0, 0, 0, 1, 0)
_READ_WRITE = struct.pack("iii", 1, 0, 3)  # CUmemAccessDesc, for device 0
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


def _virtual_memory(allocated, closed, has_channel):
    """`closed` holds the addresses that are reserved, but not mapped and open to the GPU."""

    def create(handle, size, properties, flags):
        if size % _GRANULE or flags or ctypes.string_at(properties, 32) != _ON_FABRIC:
            return _INVALID
        if not has_channel:
            return _NOT_PERMITTED
        allocated["handle", _CONTEXT + size] = size
        return _give(handle, _CONTEXT + size)

    def reserve(pointer, size, alignment, wish, flags):
        buffer = ctypes.create_string_buffer(size)
        allocated[addressof(buffer)] = buffer
        closed.add(addressof(buffer))
        return _give(pointer, addressof(buffer))

    def map_(address, size, offset, handle, flags):
        if not len(allocated[address]) == allocated["handle", handle] == size or offset or flags:
            return _INVALID
        allocated["mapping", address] = size
        return 0

    def grant(address, size, access, count):
        is_whole = allocated.get(("mapping", address)) == size
        if not is_whole or ctypes.string_at(access, 12 * count) != _READ_WRITE:
            return _INVALID
        closed.remove(address)
        return 0

    def unmap(address, size):
        return allocated.pop(("mapping", address), None) != size

    def free(address, size):
        return ("mapping", address) in allocated or len(allocated.pop(address)) != size

    to_number, number = POINTER(c_uint64), c_uint64  # sizes, addresses, handles and flags alike
    return {
        "cuMemGetAllocationGranularity": _function(
            lambda granule, *_: _give(granule, _GRANULE), to_number, c_void_p, c_int
        ),
        "cuMemCreate": _function(create, to_number, number, c_void_p, number),
        "cuMemAddressReserve": _function(reserve, to_number, *[number] * 4),
        "cuMemMap": _function(map_, *[number] * 5),
        "cuMemSetAccess": _function(grant, number, number, c_void_p, number),
        "cuMemUnmap": _function(unmap, number, number),
        "cuMemAddressFree": _function(free, number, number),
        "cuMemRelease": _function(lambda h: allocated.pop(("handle", h), None) is None, number),
    }


def interpreted(source, table, rows, threads):
    program = ptx.instructions(source)
    for row, thread in itertools.product(range(rows), range(threads)):
        given = {"table": table, "%ctaid.x": row, "%tid.x": thread, "%ntid.x": threads}
        ptx.run_thread(program, given)


def modelled(source, table, rows, threads):
    """What the kernel is to do, quickly enough for megabytes."""
    for row in (c_uint64 * 5 * rows).from_address(table):
        row[3:] = 1, ctypes.string_at(row[0], row[2]) != ctypes.string_at(row[1], row[2])


def _kernels(launch):
    sources = []

    def load(module, source):
        sources.append(source.decode())
        return _give(module, _CONTEXT) if launch else _INVALID

    def find(function, module, name):
        is_known = module == _CONTEXT and f".entry {name.decode()}(" in sources[-1]
        return _give(function, _CONTEXT + 1) if is_known else _INVALID

    def run(function, rows, y, z, threads, *rest):
        *sizes, stream, parameters, extra = rest
        if (function, y, z, sizes, stream, extra) != (_CONTEXT + 1, 1, 1, [1, 1, 0], None, None):
            return _INVALID
        launch(sources[-1], parameters[0][0], rows, threads)
        return 0

    to_pointer, to_parameters = POINTER(c_void_p), POINTER(POINTER(c_uint64))
    return {
        "cuModuleLoadData": _function(load, to_pointer, c_char_p),
        "cuModuleGetFunction": _function(find, to_pointer, c_void_p, c_char_p),
        "cuLaunchKernel": _function(
            run, c_void_p, *[c_uint] * 7, c_void_p, to_parameters, c_void_p
        ),
    }


def driver(allocated, has_channel=True, launch=modelled):
    """`allocated` holds the live buffers by their address, and any handles and mappings."""
    closed = set()

    def copy(destination, source, size):
        if closed & {destination, source}:
            return _INVALID
        ctypes.memmove(destination, source, size)
        return 0

    def allocate(pointer, size):
        if size >> 32:
            return _OUT_OF_MEMORY
        buffer = ctypes.create_string_buffer(size)
        allocated[addressof(buffer)] = buffer
        return _give(pointer, addressof(buffer))

    def name_error(code, name):
        return _give(name, addressof(_ERRORS[code]))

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
        cuMemcpyHtoD_v2=_function(copy, c_uint64, c_void_p, c_size_t),
        cuMemcpyDtoH_v2=_function(copy, c_void_p, c_uint64, c_size_t),
        cuMemcpyDtoD_v2=_function(copy, c_uint64, c_uint64, c_size_t),
        cuGetErrorName=_function(name_error, c_int, POINTER(c_void_p)),
        **_kernels(launch),
        **_virtual_memory(allocated, closed, has_channel),
    )
