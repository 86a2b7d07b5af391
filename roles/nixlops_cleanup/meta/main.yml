---
galaxy_info:
  author: The nixlops project
  description: Remove the processes, files and etcd keys of a run, and nothing else
  license: Apache-2.0
  min_ansible_version: "2.19"
  platforms:
    - name: GenericLinux
dependencies: []
