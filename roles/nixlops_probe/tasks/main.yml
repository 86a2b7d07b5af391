---
- name: Install the probe where it is needed
  nixlops.bench.node_step:
    step: install_probe
  run_once: "{{ _nixlops_once }}"
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"
