---
galaxy_info:
  author: The nixlops project
  description: Install NIXL's wheel on the nodes, if the probe is the engine
  license: Apache-2.0
  min_ansible_version: "2.19"
  platforms:
    - name: GenericLinux
dependencies: []
