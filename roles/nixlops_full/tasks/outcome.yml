---
- name: Tell the outcome
  run_once: true
  tags:
    - "{{ ['preflight', 'toolkit', 'image', 'render', 'deploy', 'collect']
       | difference(ansible_skip_tags) }}"
  block:
    - name: Read the outcome
      nixlops.bench.run_step:
        step: outcome
      register: _nixlops_full_told

    - name: Tell it to the next tasks  # noqa: var-naming[no-role-prefix]
      ansible.builtin.set_fact:
        nixlops_outcome: "{{ _nixlops_full_told.outcome }}"

    - name: Tell it to a workflow
      ansible.builtin.set_stats:
        data:
          nixlops_outcome: "{{ _nixlops_full_told.outcome }}"
        aggregate: false
