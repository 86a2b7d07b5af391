---
# On the controller. nixlops_kind_state also lists and deletes clusters.
- name: Provide a kind cluster
  hosts: localhost
  gather_facts: false
  roles:
    - role: nixlops.bench.nixlops_kind

- name: Give the toolkit to its workers with GPUs
  # An empty pattern would be an error, and an empty group a warning.
  hosts: >-
    {{ hostvars.localhost._nixlops_kind_cluster.hosts | default([])
       | map(attribute='name') | join(',') or '!all' }}
  strategy: ansible.builtin.linear
  gather_facts: false
  roles:
    - role: nixlops.bench.nixlops_toolkit

- name: Finish the kind cluster
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Confirm that each worker with GPUs has the toolkit
      nixlops.bench.cluster_step:
        step: confirm_kind
      when: _nixlops_kind_cluster.hosts | length > 0

    - name: Install the device plugin or the GPU Operator
      ansible.builtin.include_role:
        name: nixlops.bench.nixlops_gpu_stack
      vars:
        _nixlops_overrides: "{{ _nixlops_kind_cluster.for_stack }}"
      when: _nixlops_kind_cluster.stack
