---
- name: Remove the scenario's run, also after a failure
  hosts: nixl_nodes
  gather_facts: false
  vars_files: [vars/scenario.yml]
  tasks:
    - name: Clean the nodes
      ansible.builtin.include_role:
        name: nixlops.bench.nixlops_cleanup
      when: (nixlops_output_dir ~ '/molecule/run.json') is file

    - name: Remove the run folder
      ansible.builtin.file:
        path: "{{ nixlops_output_dir }}"
        state: absent
      delegate_to: localhost
      run_once: true  # noqa: run-once[task]
