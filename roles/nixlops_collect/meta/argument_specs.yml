---
argument_specs:
  main:
    short_description: Fetch the logs that are still on the nodes, and write the results
    description:
      - Reads the variables of the role nixlops.bench.nixlops, and has none of its own.
