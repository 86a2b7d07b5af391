---
- name: Stop if the workers are no pods
  ansible.builtin.meta: end_role
  when: not _nixlops_run.renders | default(true)

- name: Render the manifests
  nixlops.bench.run_step:
    step: render
  run_once: true
