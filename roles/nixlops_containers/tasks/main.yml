---
- name: Start the containers, or the Slurm job
  when: _nixlops_run.launcher != "host"
  block:
    - name: Choose the image
      nixlops.bench.run_step:
        step: choose_image
      run_once: true

    - name: Start them, and inspect the nodes from inside
      nixlops.bench.node_step:
        step: start_container
      run_once: "{{ _nixlops_once }}"
      delegate_to: "{{ _nixlops_run.login | default(omit) }}"

    - name: Plan the tests
      nixlops.bench.run_step:
        step: plan_containers
      run_once: true
