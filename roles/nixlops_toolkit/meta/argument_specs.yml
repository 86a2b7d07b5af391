---
argument_specs:
  main:
    short_description: Check nvidia-container-toolkit, or install and configure it
    description:
      - Changes a node only with nixlops_toolkit_manage, and then uses become.
      - Works by itself. After the role nixlops.bench.nixlops_preflight, its findings join the run.
      - Reads the variables of the role nixlops.bench.nixlops, and has none of its own.
