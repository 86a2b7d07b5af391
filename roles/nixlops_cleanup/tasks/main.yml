---
- name: Find the run
  ansible.builtin.import_role:
    name: nixlops.bench.nixlops
    tasks_from: find_leftovers
    rolespec_validate: false

- name: Remove the workers
  nixlops.bench.node_step:
    step: remove_worker
  run_once: "{{ _nixlops_run.once | default(false) }}"
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"
  register: _nixlops_cleanup_left

- name: Remove unfinished builds
  nixlops.bench.build_step:
    step: remove
  delegate_to: "{{ item.host }}"
  loop: "{{ _nixlops_cleanup_left.builds | default([]) }}"
  loop_control:
    label: "{{ item.architecture }}"
  run_once: true

- name: Stop where nothing else is left
  ansible.builtin.meta: end_role
  when: not _nixlops_cleanup_left.has_more

- name: Remove etcd, or the run's keys in it, and release a Slurm job
  nixlops.bench.node_step:
    step: remove_etcd
  run_once: "{{ _nixlops_run.once | default(false) }}"
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"
