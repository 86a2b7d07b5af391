---
argument_specs:
  main:
    short_description: Install NIXL's wheel on the nodes, if the probe is the engine
    description:
      - Must follow the role nixlops.bench.nixlops_preflight in the same playbook.
      - Reads the variables of the role nixlops.bench.nixlops, and has none of its own.
