---
namespace: nixlops
name: bench
version: 0.1.0
readme: README.md
authors:
  - The nixlops project
description: Benchmark NIXL transfers between the nodes of a GPU cluster, and judge the result.
license:
  - Apache-2.0
tags:
  - infrastructure
  - networking
  - benchmark
  - gpu
  - nixl
repository: ""
dependencies: {}
build_ignore:
  - .*
  - "*.tar.gz"
  - Makefile
  - ansible.cfg
  - constraints.txt
  - dist
  - execution-environment.yml
  - hatch_build.py
  - molecule
  - playbooks/collections
  - pyproject.toml
  - results
  - src
  - tests
  - tools
