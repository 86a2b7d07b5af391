---
- name: Stop if all logs are here
  ansible.builtin.meta: end_role
  when: _nixlops_retests.settled | default(false)

- name: Fetch the remaining logs
  nixlops.bench.node_step:
    step: fetch
  run_once: "{{ _nixlops_run.once | default(false) }}"
  delegate_to: "{{ _nixlops_run.login | default(omit) }}"

- name: Retest, unless that is done
  ansible.builtin.import_tasks: retest.yml
