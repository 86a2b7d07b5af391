---
# A rehearsal with fake GPUs, on a machine with Docker and no real one: make run INVENTORY=fake_gpu
nixl_nodes:
  hosts:
    # Alone, it stands for all nodes of the cluster.
    localhost:
      ansible_connection: local
      ansible_python_interpreter: "{{ ansible_playbook_python }}"
  vars:
    nixlops_fake_gpu_count: 2
    # nixlops_fake_gpu_workload: "60:10:120"
    # nixlops_fake_gpu_unhealthy: {nixlops-worker2: all}
    nixlops_launcher: kubernetes
    nixlops_engine: probe
    nixlops_env:
      UCX_TLS: tcp,self
    # The nodes share this machine's CPUs, so their speeds differ by chance.
    nixlops_judge_fleet: false
    # Their links have no rate, so speed is judged only against what you give.
    nixlops_judge_speed: "{{ nixlops_expected_gb_s is truthy or nixlops_baseline is truthy }}"
    nixlops_registry: localhost:5001
    # A file of its own, so that kubectl's current context stays as it is.
    nixlops_kubeconfig: ~/.kube/nixlops-kind
