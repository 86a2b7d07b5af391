---
- name: Install and configure the toolkit
  nixlops.bench.toolkit_step:
    step: configure
  register: _nixlops_toolkit_configured

- name: Restart what is pending, one node at a time
  nixlops.bench.toolkit_step:
    step: restart
  throttle: 1
  when: _nixlops_toolkit_configured.restarts | default(false)

- name: Verify the toolkit
  nixlops.bench.toolkit_step:
    step: check
