---
- name: Find the run
  ansible.builtin.import_role:
    name: nixlops.bench.nixlops
    tasks_from: find_leftovers

- name: Remove the workers
  nixlops.bench.node_step:
    step: remove_worker
  run_once: "{{ _nixlops_once }}"
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"

- name: Remove etcd, or the run's keys in it, and release a Slurm job
  nixlops.bench.node_step:
    step: remove_etcd
  run_once: "{{ _nixlops_once }}"
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"

- name: Remove unfinished builds
  nixlops.bench.build_step:
    step: remove
  delegate_to: "{{ item.host }}"
  loop: "{{ _nixlops_run.builds }}"
  loop_control:
    label: "{{ item.architecture }}"
  run_once: true
