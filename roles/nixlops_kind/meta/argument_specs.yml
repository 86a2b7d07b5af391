---
argument_specs:
  main:
    short_description: Create or delete a kind cluster
    description:
      - With a nixlops_registry on localhost, it also runs that registry.
      - Workers with GPUs also need the toolkit, which the playbook kind gives them.
      - Reads the variables of the role nixlops.bench.nixlops, and has none of its own.
