---
# Everything: preflight, toolkit, image, manifests, etcd, benchmark, results, clean-up and verdict.
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Benchmark NIXL
  hosts: "{{ hostvars.localhost._nixlops_hosts | default(nixlops_group | default('nixl_nodes')) }}"
  strategy: ansible.builtin.linear
  gather_facts: false
  # The role's own entry would repeat a failure for each host.
  tasks:
    - name: Benchmark NIXL
      block:
        - name: Run the phases
          ansible.builtin.import_role: {name: nixlops.bench.nixlops_full, tasks_from: phases}
      always:
        - name: Tell the outcome
          ansible.builtin.import_role: {name: nixlops.bench.nixlops_full, tasks_from: outcome}
