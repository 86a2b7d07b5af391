---
# An example to copy. docs/reference.md lists every variable.
nixl_nodes:
  hosts:
    gpu01.example.com:
    gpu02.example.com:
    gpu03.example.com:
      # nixlops_env may differ per host.
      # nixlops_env: {UCX_NET_DEVICES: "mlx5_1:1"}
  vars:
    # Fail a node that has lost a GPU.
    # nixlops_gpus: 8

    # What a test should reach, in GB/s. Needed where the ports show no rate, as in virtual machines.
    # nixlops_expected_gb_s: 50

    # Use your own build of nixlbench. Without one, the probe installs NIXL's wheel.
    # nixlops_install_dir: /opt/nixl

    # Choose the NIC.
    # nixlops_env: {UCX_NET_DEVICES: "mlx5_0:1"}

    # The TCP ports that your firewall lets through between the nodes.
    # nixlops_port_range: 30000-30100
    nixlops_suite: quick
