---
# When a task with run_once fails, Ansible takes the other hosts past the user's rescue, and out of
# all later plays. So here such a step only leaves a note, and each host fails by itself at the end.
- name: Choose where a step notes its failure
  nixlops.bench.run_step:
    step: defer_failures
  run_once: true
  register: _nixlops_full_deferring
  tags: [always]

- name: Benchmark NIXL
  vars:
    _nixlops_failure_note: "{{ _nixlops_full_deferring.note | default('') }}"
  block:
    - name: Run the phases
      ansible.builtin.import_tasks: phases.yml
      when: _nixlops_failure_note is not exists
      ignore_errors: false

  always:
    - name: Tell the outcome
      ansible.builtin.import_tasks: outcome.yml
      ignore_errors: false

    - name: Fail unless all went well
      ansible.builtin.fail:
        msg: "{{ (lookup('ansible.builtin.file', _nixlops_failure_note) | from_json).message }}"
      when: _nixlops_failure_note is exists
      tags: [always]
