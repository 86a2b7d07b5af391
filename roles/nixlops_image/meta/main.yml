---
galaxy_info:
  author: The nixlops project
  description: Build, test and push an image for each architecture
  license: Apache-2.0
  min_ansible_version: "2.19"
  platforms:
    - name: GenericLinux
dependencies: []
