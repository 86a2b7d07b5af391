---
argument_specs:
  main:
    short_description: Install the device plugin or the GPU Operator
    description:
      - It waits until nodes offer GPUs, and runs a pod on each that lists them.
      - Reads the variables of the role nixlops.bench.nixlops, and has none of its own.
