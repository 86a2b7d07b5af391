---
- name: Start the containers
  when: _nixlops_run.launcher != "host"
  block:
    - name: Choose the image
      nixlops.bench.run_step:
        step: choose_image
      run_once: true

    - name: Start the containers, and inspect their image
      nixlops.bench.node_step:
        step: start_container
      run_once: "{{ _nixlops_once }}"

    - name: Plan the tests
      nixlops.bench.run_step:
        step: plan_containers
      run_once: true
