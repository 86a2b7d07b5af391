"""On PYTHONPATH, this watches a probe's calls of the real NIXL, and tells of them on stderr.

With TEST_CORRUPT=N it flips one bit of one page, once the Nth paged READ has ended.
"""

import ctypes
import importlib
import importlib.util
import json
import os
import sys
import time


def watch(api):
    real, clock = api.nixl_agent, time.perf_counter
    inside, calls = 0.0, 0

    def timed(call):
        def watching(handle):
            nonlocal inside, calls
            calls += 1
            start = clock()
            state = call(handle)
            inside += clock() - start
            return state

        return watching

    def cost_of_watching(count=20_000):
        """What a call of `watching` takes beside the time that it counts as NIXL's."""
        idle, before, start = timed(id), inside, clock()
        for _ in range(count):
            idle(None)
        middle = clock()
        for _ in range(count):
            pass
        return (middle - start - (inside - before) - (clock() - middle)) / count

    cost = min(cost_of_watching() for _ in range(5))

    class Agent(real):
        lists, paged, reads = {}, {}, 0

        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.transfer, self.check_xfer_state = map(
                timed, (self.transfer, self.check_xfer_state)
            )

        def prep_xfer_dlist(self, name, descriptors):
            prepared = super().prep_xfer_dlist(name, descriptors)
            self.lists[prepared] = descriptors
            return prepared

        def make_prepped_xfer(self, operation, near, slots, far, other_slots, notification):
            nonlocal inside, calls
            handle = super().make_prepped_xfer(
                operation, near, slots, far, other_slots, notification
            )
            self.paged[handle] = (self.lists[near][slots[len(slots) // 2]], hash(tuple(slots)))
            inside, calls = 0.0, 0
            return handle

        def release_xfer_handle(self, handle):
            if handle in self.paged:
                (address, length, _), slots = self.paged.pop(handle)
                self.reads += 1
                if str(self.reads) == os.environ.get("TEST_CORRUPT"):
                    ctypes.c_ubyte.from_address(address + length - 1).value ^= 1
                telemetry = self.get_xfer_telemetry(handle)
                seen = {"descriptors": telemetry.descCount, "bytes": telemetry.totalBytes}
                seen |= {"slots": slots, "lists": len(self.lists), "inside": inside}
                seen |= {"watching": calls * cost}
                print(json.dumps({"watched": seen}), file=sys.stderr, flush=True)
            super().release_xfer_handle(handle)

    api.nixl_agent = Agent


if sys.orig_argv[-1] == "probe":
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for name in filter(importlib.util.find_spec, ("nixl_cu12", "nixl_cu13")):
        watch(importlib.import_module(f"{name}._api"))
