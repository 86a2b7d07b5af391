---
argument_specs:
  main:
    short_description: Give the nodes of a cluster fake GPUs with metrics
    description:
      - It builds its image with the role nixlops_image.
      - Reads the variables of the role nixlops.bench.nixlops, and has none of its own.
