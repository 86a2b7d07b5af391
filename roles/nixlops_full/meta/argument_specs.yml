---
argument_specs:
  main:
    short_description: Run all phases, and tell the play their outcome
    description:
      - Sets the fact and the statistic nixlops_outcome, and fails unless the run has passed.
      - Reads the variables of the role nixlops.bench.nixlops, and has none of its own.
