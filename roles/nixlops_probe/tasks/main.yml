---
- name: Stop if no node lacks the probe
  ansible.builtin.meta: end_role
  when: not _nixlops_plan.installs | default(true)

- name: Install the probe where it is needed
  nixlops.bench.node_step:
    step: install_probe
  run_once: "{{ _nixlops_run.once | default(false) }}"
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"
