"""What the toolkit phase knows of a node between its tasks. It needs no run, so no run has it."""

from pathlib import Path

from ...module_utils.contract.names import slug


def notes_file(private_dir: Path, node: str) -> Path:
    return private_dir / "toolkit" / f"{slug(node)}.json"
