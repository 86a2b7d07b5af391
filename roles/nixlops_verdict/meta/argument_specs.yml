---
argument_specs:
  main:
    short_description: Show the results, and fail unless the run has passed
    description:
      - Reads the variables of the role nixlops.bench.nixlops, and has none of its own.
