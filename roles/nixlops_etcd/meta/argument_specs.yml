---
argument_specs:
  main:
    short_description: Check the user's etcd, or start a private one
    description:
      - Must follow the role nixlops.bench.nixlops_preflight in the same playbook.
      - Reads the variables of the role nixlops.bench.nixlops, and has none of its own.
