"""Compare a GPU's memory with the pattern where it lies. Only the answers cross PCIe."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import struct
from collections.abc import Sequence

from ..errors import NixlopsError
from .cuda import Cuda, allocate
from .pattern import PERIOD, Span

# A block of threads takes a row: two addresses, a length, "has been compared" and "differs".
_ROW = struct.Struct("5Q")
KERNEL = b"""
.version 6.0
.target sm_70
.address_size 64
.visible .entry compare(.param .u64 table)
{
    .reg .pred %is_done, %is_equal;
    .reg .b32 %number, %byte, %wanted;
    .reg .b64 %row, %found, %expected, %length, %at, %step, %address, %yes;
    ld.param.u64 %row, [table];
    mov.u32 %number, %ctaid.x;
    mad.wide.u32 %row, %number, 40, %row;
    ld.u64 %found, [%row];
    ld.u64 %expected, [%row+8];
    ld.u64 %length, [%row+16];
    mov.u32 %number, %tid.x;
    cvt.u64.u32 %at, %number;
    mov.u32 %number, %ntid.x;
    cvt.u64.u32 %step, %number;
    mov.u64 %yes, 1;
NEXT:
    setp.ge.u64 %is_done, %at, %length;
    @%is_done bra DONE;
    add.u64 %address, %found, %at;
    ld.u8 %byte, [%address];
    add.u64 %address, %expected, %at;
    ld.u8 %wanted, [%address];
    add.u64 %at, %at, %step;
    setp.eq.u32 %is_equal, %byte, %wanted;
    @%is_equal bra NEXT;
    st.u64 [%row+32], %yes;
DONE:
    st.u64 [%row+24], %yes;
    ret;
}
"""
_THREADS = 1024
_CONTROL_BYTES = 2 * _THREADS + 1


@functools.cache
def _kernel(cuda: Cuda) -> ctypes.c_void_p | None:
    """None where the driver lacks its compiler, as in some containers."""
    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    try:
        cuda.call("cuModuleLoadData", ctypes.byref(module), KERNEL)
        cuda.call("cuModuleGetFunction", ctypes.byref(function), module, b"compare")
    except NixlopsError:
        return None
    return function


def _launch(cuda: Cuda, table: int, rows: int) -> None:
    parameter = ctypes.c_uint64(table)
    parameters = (ctypes.c_void_p * 1)(ctypes.addressof(parameter))
    grid, block = (rows, 1, 1), (_THREADS, 1, 1)
    cuda.call("cuLaunchKernel", _kernel(cuda), *grid, *block, 0, None, parameters, None)
    cuda.call("cuCtxSynchronize")


def differences(
    cuda: Cuda, address: int, period: bytes, pieces: Sequence[Span]
) -> list[bool] | None:
    """For each piece. None unless the GPU has also told two controls apart by their last byte."""
    if not _kernel(cuda):
        return None
    last = _CONTROL_BYTES - 1
    known = b"".join([period, period, period[:last], bytes([period[last] ^ 1])])
    with contextlib.ExitStack() as undo:
        expected = allocate(cuda, len(known), undo)
        rows = [(expected + copy * PERIOD, expected, _CONTROL_BYTES) for copy in (1, 2)]
        rows += [(address + start, expected + origin, length) for start, length, origin in pieces]
        table = allocate(cuda, _ROW.size * len(rows), undo)
        cuda.upload(expected, known)
        cuda.upload(table, b"".join(_ROW.pack(*row, False, False) for row in rows))
        _launch(cuda, table, len(rows))
        answers = list(_ROW.iter_unpack(cuda.download(table, _ROW.size * len(rows))))
    same, other, *found = (bool(differs) for *_, differs in answers)
    is_whole = all(was_compared for *_, was_compared, _ in answers)
    return found if is_whole and other and not same else None
