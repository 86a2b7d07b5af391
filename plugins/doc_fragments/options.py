"""Options that several modules share. A module names one as `nixlops.bench.options.run`."""


class ModuleDocFragment:
    BUNDLE = r"""
options:
  bundle:
    description: The worker's code, as a zip file in base64.
    type: str
"""
    CACHE_DIR = r"""
options:
  cache_dir:
    description: The folder that keeps downloads between runs.
    type: path
"""
    DOCKER_HOST = r"""
options:
  docker_host:
    description: The engine to use, as in E(DOCKER_HOST).
    type: str
"""
    LOGIN = r"""
options:
  password:
    description: The password of O(username).
    type: str
  username:
    description: The registry's user. Without one, what C(docker login) stored is used.
    type: str
"""
    RUN = r"""
options:
  run:
    description: The run's C(token), from its C(run.json).
    type: str
    required: true
"""
    SMI_TIMEOUT = r"""
options:
  smi_timeout:
    description: Seconds after which nvidia-smi counts as hanging.
    type: int
    default: 30
"""
