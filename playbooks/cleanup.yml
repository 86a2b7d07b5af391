---
# Acts on the latest run, or on nixlops_run_id. Stops workers that are still testing.
- name: Check the inventory
  ansible.builtin.import_playbook: _inventory.yml

- name: Remove what a run left on the nodes
  hosts: "{{ hostvars.localhost._nixlops_hosts | default(nixlops_group | default('nixl_nodes')) }}"
  strategy: ansible.builtin.linear
  gather_facts: false
  tasks:
    - name: Clean up
      ansible.builtin.import_role: {name: nixlops.bench.nixlops_cleanup, rolespec_validate: false}

    - name: Confirm that nothing is left
      nixlops.bench.run_step:
        step: confirm_clean
      run_once: true
