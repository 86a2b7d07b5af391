---
galaxy_info:
  author: The nixlops project
  description: Check the user's etcd, or start a private one
  license: Apache-2.0
  min_ansible_version: "2.19"
  platforms:
    - name: GenericLinux
dependencies: []
