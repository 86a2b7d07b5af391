---
# A rehearsal on this machine, with Docker and no GPU: make run INVENTORY=kind
# kind.yml with nixlops_kind_state=absent deletes the cluster.
nixl_nodes:
  hosts:
    # Alone, it stands for all nodes of the cluster.
    localhost:
      ansible_connection: local
      ansible_python_interpreter: "{{ ansible_playbook_python }}"
  vars:
    nixlops_launcher: kubernetes
    nixlops_engine: probe
    nixlops_gpus: none
    # The nodes share this machine's CPUs, so their speeds differ by chance.
    nixlops_judge_fleet: false
    # Their links have no rate, so speed is judged only against what you give.
    nixlops_judge_speed: "{{ nixlops_expected_gb_s is truthy or nixlops_baseline is truthy }}"
    nixlops_registry: localhost:5001
    # A file of its own, so that kubectl's current context stays as it is.
    nixlops_kubeconfig: ~/.kube/nixlops-kind
    nixlops_env:
      UCX_TLS: tcp,self
