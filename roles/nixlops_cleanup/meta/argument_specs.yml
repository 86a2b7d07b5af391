---
argument_specs:
  main:
    short_description: Remove the processes, files and etcd keys of a run, and nothing else
    description:
      - Reads the variables of the role nixlops.bench.nixlops, and has none of its own.
