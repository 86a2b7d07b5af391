---
- name: Start the workers
  ansible.builtin.import_role:
    name: nixlops.bench.nixlops_containers

- name: Remove the workers
  ansible.builtin.import_role:
    name: nixlops.bench.nixlops_cleanup
