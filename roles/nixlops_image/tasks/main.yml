---
- name: Gather the image's inputs
  nixlops.bench.run_step:
    step: prepare_image
  run_once: true
  register: _nixlops_run

- name: Stop if nothing is to be built
  ansible.builtin.meta: end_role
  when: not _nixlops_run.build_hosts

- name: Build the image
  ansible.builtin.include_tasks: build.yml
