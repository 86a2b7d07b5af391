---
# An example to copy. docs/kubernetes.md and docs/images.md explain it.
all:
  vars:
    nixlops_launcher: kubernetes
    nixlops_namespace: nixl-bench

    # Where to push the nixlbench image. Or name one that has Python and an engine in nixlops_image.
    nixlops_registry: registry.example.com/bench
    # nixlops_pull_secrets: [registry-login]

    # By default from what the nodes offer. Or tcp, restricted, infiniband, roce or efa.
    # nixlops_pod_profile: infiniband

    # By default, every GPU node is tested.
    # nixlops_node_selector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3}

# Or list the nodes, by the names that kubectl get nodes shows. They need no SSH.
# nixl_nodes:
#   hosts:
#     gpu01:
#     gpu02:

# Hosts with Docker, reached over SSH. Without any, this machine builds, and emulates if it must.
# nixl_build_hosts:
#   hosts:
#     arm-builder.example.com:
