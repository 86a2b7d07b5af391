---
- name: Hand the retests to the workers
  nixlops.bench.node_step:
    step: retest
  run_once: "{{ _nixlops_once }}"
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"

- name: Note that every worker has them
  nixlops.bench.run_step:
    step: confirm_hand_over
  run_once: true

- name: Run the retests
  nixlops.bench.node_step:
    step: follow
  run_once: "{{ _nixlops_once }}"
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"

- name: Follow up on them
  ansible.builtin.include_tasks:
    file: retest.yml
    apply:
      tags: [always]
