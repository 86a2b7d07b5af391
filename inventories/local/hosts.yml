---
# This machine alone: two processes on loopback. It shows that NIXL works, and tests no fabric.
nixl_nodes:
  hosts:
    localhost:
      ansible_connection: local
      ansible_python_interpreter: "{{ ansible_playbook_python }}"
      nixlops_env:
        UCX_NET_DEVICES: lo
