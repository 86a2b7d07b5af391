---
- name: Find the run
  ansible.builtin.import_role:
    name: nixlops.bench.nixlops
    tasks_from: find

- name: Remove the workers
  nixlops.bench.node_step:
    step: remove_worker

- name: Remove etcd, or the run's keys in it
  nixlops.bench.node_step:
    step: remove_etcd
