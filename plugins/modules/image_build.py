"""Take one step of an image's build."""

from __future__ import annotations

DOCUMENTATION = r"""
module: image_build
short_description: Take one step of an image's build
description:
  - The build host's side of the role C(nixlops_image), which calls it with each O(state) in turn.
    Use that role instead of calling it. Needs the Docker SDK and C(docker buildx).
author: The nixlops project
extends_documentation_fragment:
  - nixlops.bench.attributes
  - nixlops.bench.options.bundle
  - nixlops.bench.options.docker_host
  - nixlops.bench.options.login
  - nixlops.bench.options.run
options:
  architecture:
    description: What to build for.
    type: str
    choices: [x86_64, aarch64]
    required: true
  fresh:
    description: Whether to build even if the registry is up to date, and without Docker's cache.
    type: bool
    default: false
  insecure:
    description: Whether the registry may lack a trusted certificate.
    type: bool
    default: false
  native:
    description: Whether that is the engine's own architecture.
    type: bool
    default: true
  offset:
    description: Where V(followed) starts to read the log.
    type: int
    default: 0
  path:
    description: The build's folder. The name must begin with C(nixlops-).
    type: path
    required: true
  pip_args:
    description: Further arguments for the probe's C(pip install), as a JSON list.
    type: str
  plans:
    description: The transfer test's plans, as JSON.
    type: str
  recipe:
    description: What to build.
    type: dict
  seconds:
    description: The deadline of the build, or how long V(followed) waits for its end.
    type: int
    default: 10
  sources:
    description: Tar files on the host, under the names C(nixl), C(ucx) or C(fake_gpu).
    type: dict
    default: {}
  start:
    description: What the transfer test's worker is told.
    type: dict
  state:
    description: V(checked) changes nothing; V(combined) writes the tag of all architectures.
    type: str
    choices: [checked, started, followed, tested, pushed, combined, absent]
    required: true
"""

EXAMPLES = r"""
- name: Stop a build, and remove its files
  nixlops.bench.image_build:
    architecture: x86_64
    path: /tmp/nixlops-0123456789ab-build-amd64
    run: 0123456789ab
    state: absent
"""

import base64
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.containers import build, emulation, engine
from ..module_utils.containers.reference import Reference
from ..module_utils.containers.registry import Refused, Repository
from ..module_utils.contract import layout
from ..module_utils.module import finish

ARGUMENTS = {
    "architecture": {"type": "str", "choices": ["x86_64", "aarch64"], "required": True},
    "bundle": {"type": "str", "no_log": True},
    "docker_host": {"type": "str"},
    "fresh": {"type": "bool", "default": False},
    "insecure": {"type": "bool", "default": False},
    "native": {"type": "bool", "default": True},
    "offset": {"type": "int", "default": 0},
    "password": {"type": "str", "no_log": True},
    "path": {"type": "path", "required": True},
    "pip_args": {"type": "str", "no_log": True},
    "plans": {"type": "str"},
    "recipe": {"type": "dict"},
    "run": {"type": "str", "required": True},
    "seconds": {"type": "int", "default": 10},
    "sources": {"type": "dict", "default": {}},
    "start": {"type": "dict"},
    "state": {
        "type": "str",
        "choices": ["checked", "started", "followed", "tested", "pushed", "combined", "absent"],
        "required": True,
    },
    "username": {"type": "str"},
}


def _with_registry(params: dict[str, Any], job: build.Build) -> dict[str, Any]:
    recipe, architecture = params["recipe"], params["architecture"]
    image = Reference.parse(recipe["image"])
    login = engine.login_for(image, params["username"], params["password"])
    repository = Repository(image, login, params["insecure"])
    if params["state"] == "pushed":
        job.push(login)
        return {"changed": True}
    if params["state"] == "combined":
        return build.combine(repository, recipe, architecture)
    try:
        needed = params["fresh"] or not build.current(repository, recipe, architecture)
    except Refused:  # some registries say so of a repository that the first push will create
        needed = True
    if needed:
        repository.check_push()
    if needed and not params["native"]:
        emulation.check(architecture, engine.environment(params["docker_host"]))
    return {"needed": needed}


def reconcile(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    job = build.Build(
        params["path"], params["recipe"], params["architecture"], params["docker_host"]
    )
    state = params["state"]
    if check_mode and state != "checked":
        return {"changed": state != "followed"}
    if state == "started":
        job.start(
            params["sources"],
            params["native"],
            params["pip_args"] or "[]",
            params["fresh"],
            params["seconds"],
        )
        return {"changed": True}
    if state == "followed":
        return job.progress(params["offset"], params["seconds"])
    if state == "tested":
        files = {
            layout.BUNDLE: base64.b64decode(params["bundle"]),
            layout.PLANS: params["plans"].encode(),
        }
        return job.test(params["start"], files)
    if state == "absent":
        return {"changed": job.remove(params["run"])}
    return _with_registry(params, job)


def main() -> None:
    finish(AnsibleModule(ARGUMENTS, supports_check_mode=True), reconcile)


if __name__ == "__main__":
    main()
