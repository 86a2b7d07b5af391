---
argument_specs:
  main:
    short_description: Start the containers, and plan from what is in their image
    description:
      - Must follow the role nixlops.bench.nixlops_preflight in the same playbook.
      - Reads the variables of the role nixlops.bench.nixlops, and has none of its own.
