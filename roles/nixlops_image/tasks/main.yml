---
- name: Gather the image's inputs
  ansible.builtin.import_role:
    name: nixlops.bench.nixlops
    tasks_from: prepare_image
    rolespec_validate: false

- name: Stop if nothing is to be built
  ansible.builtin.meta: end_role
  when: not _nixlops_run.build_hosts

- name: Build the image
  ansible.builtin.include_tasks: build.yml
