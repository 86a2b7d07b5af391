---
argument_specs:
  main:
    short_description: Write the files for kubectl apply
    description:
      - Must follow the role nixlops.bench.nixlops_preflight in the same playbook.
      - Reads the variables of the role nixlops.bench.nixlops, and has none of its own.
