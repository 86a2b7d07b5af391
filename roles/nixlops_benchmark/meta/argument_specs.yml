---
argument_specs:
  main:
    short_description: Start a worker on each node and follow the tests to their end
    description:
      - Must follow the role nixlops.bench.nixlops_preflight in the same playbook.
      - Reads the variables of the role nixlops.bench.nixlops, and has none of its own.
