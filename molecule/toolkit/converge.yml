---
# Host b is left for the tests, which need one without the toolkit.
- name: Manage the toolkit
  hosts: a
  gather_facts: false
  vars:
    nixlops_toolkit_manage: true
    nixlops_toolkit_runtimes: [docker, containerd]
    nixlops_toolkit_set_as_default: true
    nixlops_toolkit_settings:
      accept-nvidia-visible-devices-as-volume-mounts: true
  roles:
    - nixlops.bench.nixlops_toolkit
