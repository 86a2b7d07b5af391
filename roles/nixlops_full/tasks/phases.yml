---
# The steps check the variables themselves, and Ansible's check costs a process for each host.
# Preflight and the verdict serve several phases, and must not be skipped along with one.
- name: Preflight
  ansible.builtin.import_role: {name: nixlops.bench.nixlops_preflight, rolespec_validate: false}
  tags: ["{{ ['preflight', 'toolkit', 'render', 'deploy'] | difference(ansible_skip_tags) }}"]
- name: Toolkit
  ansible.builtin.import_role: {name: nixlops.bench.nixlops_toolkit, rolespec_validate: false}
  tags: [toolkit]
- name: Image
  ansible.builtin.import_role: {name: nixlops.bench.nixlops_image, rolespec_validate: false}
  tags: [image]
- name: Manifests
  ansible.builtin.import_role: {name: nixlops.bench.nixlops_manifests, rolespec_validate: false}
  tags: [render]
- name: Containers
  ansible.builtin.import_role: {name: nixlops.bench.nixlops_containers, rolespec_validate: false}
  tags: [deploy]
- name: Probe
  ansible.builtin.import_role: {name: nixlops.bench.nixlops_probe, rolespec_validate: false}
  tags: [deploy]
- name: Provide etcd
  ansible.builtin.import_role: {name: nixlops.bench.nixlops_etcd, rolespec_validate: false}
  tags: [deploy]
- name: Benchmark
  ansible.builtin.import_role: {name: nixlops.bench.nixlops_benchmark, rolespec_validate: false}
  tags: [deploy]
- name: Collect
  ansible.builtin.import_role: {name: nixlops.bench.nixlops_collect, rolespec_validate: false}
  vars:
    _nixlops_verdict_follows: true
  tags: [collect]
- name: Clean up
  ansible.builtin.import_role: {name: nixlops.bench.nixlops_cleanup, rolespec_validate: false}
  tags: [cleanup]
- name: Verdict
  ansible.builtin.import_role: {name: nixlops.bench.nixlops_verdict, rolespec_validate: false}
  tags:
    - "{{ ['preflight', 'toolkit', 'image', 'render', 'deploy', 'collect']
       | difference(ansible_skip_tags) }}"
