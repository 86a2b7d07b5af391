---
galaxy_info:
  author: The nixlops project
  description: Write the files for kubectl apply
  license: Apache-2.0
  min_ansible_version: "2.19"
  platforms:
    - name: GenericLinux
dependencies: []
