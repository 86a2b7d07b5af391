---
# For AWX and ansible-navigator. docs/install.md has the commands.
version: 3

images:
  base_image:
    name: almalinux:9

dependencies:
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core>=2.19
  ansible_runner:
    package_pip: ansible-runner>=2.4
  # The collection names its own packages in meta/.
  galaxy:
    collections:
      - name: archives/nixlops-bench-0.1.0.tar.gz
        type: file

additional_build_files:
  - src: dist/nixlops-bench-*.tar.gz
    dest: archives
