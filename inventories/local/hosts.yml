---
# This machine alone: two processes on loopback. It shows that NIXL works, and tests no fabric.
nixl_nodes:
  hosts:
    localhost:
      ansible_connection: local
      ansible_python_interpreter: "{{ ansible_playbook_python }}"
      # With the launchers kubernetes and slurm, localhost stands for the cluster's nodes instead.
      nixlops_env: "{{ {} if nixlops_launcher | lower in ['kubernetes', 'slurm'] else {'UCX_NET_DEVICES': 'lo'} }}"
