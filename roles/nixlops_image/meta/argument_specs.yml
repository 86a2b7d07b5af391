---
argument_specs:
  main:
    short_description: Build, test and push an image for each architecture
    description:
      - Builds on the hosts of the group nixl_build_hosts, else on the controller.
      - Reads the variables of the role nixlops.bench.nixlops, and has none of its own.
