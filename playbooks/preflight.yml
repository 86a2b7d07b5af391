---
# Changes no node. Starts containers only with nixlops_preflight_workers; on Slurm, a job.
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Check the nodes and show the plan
  hosts: "{{ hostvars.localhost._nixlops_hosts | default(nixlops_group | default('nixl_nodes')) }}"
  strategy: ansible.builtin.linear
  gather_facts: false
  tasks:
    - name: Preflight
      ansible.builtin.import_role: {name: nixlops.bench.nixlops_preflight, rolespec_validate: false}

    - name: Let the workers inspect from inside their containers, and remove them
      ansible.builtin.include_role:
        name: nixlops.bench.nixlops_preflight
        tasks_from: workers
      when: _nixlops_run.with_workers

    - name: Verdict
      ansible.builtin.import_role: {name: nixlops.bench.nixlops_verdict, rolespec_validate: false}
