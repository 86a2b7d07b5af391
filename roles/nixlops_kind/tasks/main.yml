---
- name: Create or delete the kind cluster
  nixlops.bench.node_step:
    step: provide_kind
  register: _nixlops_kind_cluster

- name: Make its workers with GPUs known to Ansible
  ansible.builtin.add_host:
    name: "{{ item.name }}"
    ansible_host: "{{ item.container }}"
    ansible_connection: nixlops.bench.kind_node
    ansible_become: false
    ansible_pipelining: true
    ansible_python_interpreter: python3
    nixlops_docker_host: "{{ _nixlops_kind_cluster.docker_host }}"
    _nixlops_kind_node: "{{ item.container }}"
    _nixlops_overrides: "{{ _nixlops_kind_cluster.in_workers }}"
  loop: "{{ _nixlops_kind_cluster.hosts }}"
  loop_control:
    label: "{{ item.container }}"
  changed_when: false
