---
# An example to copy. Each host needs Docker and its Python SDK; see docs/docker.md.
nixl_nodes:
  hosts:
    gpu01.example.com:
    gpu02.example.com:
  vars:
    nixlops_launcher: docker

    # Where to push the nixlbench image. Or name one that has Python and an engine in nixlops_image.
    nixlops_registry: registry.example.com/bench
