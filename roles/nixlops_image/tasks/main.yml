---
- name: Open a run unless one is open
  ansible.builtin.import_role:
    name: nixlops.bench.nixlops
    tasks_from: open_for_image

- name: Gather the image's inputs
  nixlops.bench.run_step:
    step: prepare_image
  run_once: true
  register: _nixlops_image_inputs

- name: Build the image
  ansible.builtin.include_tasks: build.yml
  when: _nixlops_image_inputs.hosts | length > 0
