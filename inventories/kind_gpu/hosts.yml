---
# This machine's GPUs as a cluster: make run INVENTORY=kind_gpu
# docs/kind.md says how to prepare the machine, and lists the other layouts.
nixl_nodes:
  hosts:
    # Alone, it stands for all nodes of the cluster.
    localhost:
      ansible_connection: local
      ansible_python_interpreter: "{{ ansible_playbook_python }}"
  vars:
    nixlops_kind_gpus: each
    nixlops_gpu_stack: device-plugin
    nixlops_runtime_class: nvidia
    nixlops_launcher: kubernetes
    nixlops_engine: probe
    # The nodes share this machine's CPUs, so their speeds differ by chance.
    nixlops_judge_fleet: false
    # Their links have no rate, so speed is judged only against what you give.
    nixlops_judge_speed: "{{ nixlops_expected_gb_s is truthy or nixlops_baseline is truthy }}"
    nixlops_registry: localhost:5001
    # A file of its own, so that kubectl's current context stays as it is.
    nixlops_kubeconfig: ~/.kube/nixlops-kind
