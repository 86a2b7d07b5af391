---
- name: Manage the toolkit
  when: _nixlops_toolkit_choice.manages
  become: true
  block:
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

- name: Check the toolkit
  nixlops.bench.toolkit_step:
    step: check
  when: not _nixlops_toolkit_choice.manages
