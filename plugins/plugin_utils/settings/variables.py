"""The names and defaults of all variables."""

from pathlib import Path
from typing import Any

import yaml

PREFIX = "nixlops_"
_ROLES = Path(__file__).resolve().parents[3] / "roles"
VARIABLES: dict[str, Any] = {
    name: default
    for file in sorted(_ROLES.glob("*/defaults/main.yml"))
    for name, default in yaml.safe_load(file.read_bytes()).items()
}
