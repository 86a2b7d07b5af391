---
# An example to copy. docs/slurm.md explains it.
all:
  vars:
    nixlops_launcher: slurm

    # Leave this out if you run the playbook on the login node itself.
    nixlops_slurm_login: login.example.com

    nixlops_slurm_partition: gpu
    # nixlops_slurm_account: hpc
    # nixlops_slurm_time_limit: 4h  # by default what the run needs

    # A number, or names such as gpu[01-04]. By default, every node of the partition is tested.
    nixlops_slurm_nodes: 4

    # With Pyxis, the workers can run in an image that has Python and an engine.
    # nixlops_image: registry.example.com/bench/nixlbench:latest

# Or list the nodes, by the names that sinfo shows. They need no SSH.
# nixl_nodes:
#   hosts:
#     gpu01:
#     gpu02:
