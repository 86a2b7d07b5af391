---
- name: Stop if the workers are plain processes
  ansible.builtin.meta: end_role
  when: not _nixlops_run.acquires | default(true)

- name: Choose the image
  nixlops.bench.run_step:
    step: choose_image
  run_once: true

- name: Pull the image, where Ansible starts the containers
  nixlops.bench.node_step:
    step: pull_image
  run_once: "{{ _nixlops_run.once | default(false) }}"
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"

- name: Start the containers or the Slurm job, and inspect the nodes from inside
  nixlops.bench.node_step:
    step: start_container
  run_once: "{{ _nixlops_run.once | default(false) }}"
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"

- name: Plan the tests
  ansible.builtin.import_role:
    name: nixlops.bench.nixlops
    tasks_from: plan_containers
    rolespec_validate: false
