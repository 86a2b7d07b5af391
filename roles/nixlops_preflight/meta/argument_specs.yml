---
argument_specs:
  main:
    short_description: Open a run, inspect the nodes and plan the tests; changes no node
    description:
      - Reads the variables of the role nixlops.bench.nixlops, and has none of its own.
