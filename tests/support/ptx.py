"""Runs one thread of a PTX kernel on host memory. It knows the instructions of the probe's."""

import ctypes
import operator
import re

_TYPES = {"u8": ctypes.c_uint8, "u64": ctypes.c_uint64}
_OPERATIONS = {
    "mov": int,
    "cvt": int,
    "add": operator.add,
    "mad": lambda a, b, c: a * b + c,
    "setp.ge": operator.ge,
    "setp.eq": operator.eq,
}


def instructions(source):
    body = source[source.index("{") + 1 : source.rindex("}")]
    lines = (line.strip(" ;") for line in body.splitlines())
    return [re.split(r",? ", line) for line in lines if line and not line.startswith(".reg")]


def run_thread(program, given):
    """`given` has the parameters and the special registers, by their names."""
    known, place = dict(given), 0

    def value(word):
        return sum(int(part) if part.isdigit() else known[part] for part in word.split("+"))

    while (words := program[place]) != ["ret"]:
        place += 1
        if words[0].startswith("@"):
            place = program.index([f"{words[2]}:"]) if known[words[0][1:]] else place
            continue
        name, *operands = words
        kind, _, width = name.rpartition(".")
        inner = [operand.strip("[]") for operand in operands]
        if kind == "ld.param":
            known[inner[0]] = known[inner[1]]
        elif kind == "ld":
            known[inner[0]] = _TYPES[width].from_address(value(inner[1])).value
        elif kind == "st":
            _TYPES[width].from_address(value(inner[0])).value = value(inner[1])
        elif not name.endswith(":"):
            operation = _OPERATIONS.get(kind) or _OPERATIONS[kind.partition(".")[0]]
            known[inner[0]] = operation(*map(value, inner[1:]))
