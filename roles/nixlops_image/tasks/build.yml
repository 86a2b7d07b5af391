---
- name: Inspect the build hosts
  nixlops.bench.build_step:
    step: inspect
  delegate_to: "{{ item.host }}"
  loop: "{{ _nixlops_run.build_hosts }}"
  loop_control:
    label: "{{ item.host }}"
  run_once: true

- name: Choose a host for each architecture
  nixlops.bench.run_step:
    step: assign_builds
  run_once: true
  register: _nixlops_image_builds

- name: Check registry, disk and emulation
  nixlops.bench.build_step:
    step: check
  delegate_to: "{{ item.host }}"
  loop: "{{ _nixlops_image_builds.builds }}"
  loop_control:
    label: "{{ item.architecture }}"
  run_once: true

- name: Start the builds
  nixlops.bench.build_step:
    step: start
  delegate_to: "{{ item.host }}"
  loop: "{{ _nixlops_image_builds.builds }}"
  loop_control:
    label: "{{ item.architecture }}"
  run_once: true

- name: Follow the builds, and test their images
  nixlops.bench.build_step:
    step: finish
  delegate_to: "{{ item.host }}"
  loop: "{{ _nixlops_image_builds.builds }}"
  loop_control:
    label: "{{ item.architecture }}"
  run_once: true

- name: Push the images
  nixlops.bench.build_step:
    step: push
  delegate_to: "{{ item.host }}"
  loop: "{{ _nixlops_image_builds.builds }}"
  loop_control:
    label: "{{ item.architecture }}"
  run_once: true

- name: Tag all architectures together
  nixlops.bench.build_step:
    step: combine
  delegate_to: "{{ item.host }}"
  loop: "{{ _nixlops_image_builds.builds[:1] }}"
  loop_control:
    label: "{{ item.architecture }}"
  run_once: true

- name: Remove the builds' files
  nixlops.bench.build_step:
    step: remove
  delegate_to: "{{ item.host }}"
  loop: "{{ _nixlops_image_builds.builds }}"
  loop_control:
    label: "{{ item.architecture }}"
  run_once: true

- name: Confirm the image
  nixlops.bench.run_step:
    step: confirm_image
  run_once: true
