"""Fetch a model's config.json, and nothing else, from the Hugging Face Hub."""

import importlib.util
from pathlib import Path

from ...module_utils.errors import NixlopsError

FILE = "config.json"
_TIMEOUT = 10
_INSTEAD = f"give the path of its {FILE}, or explicit sizes"


def _cause(error: Exception) -> str:
    """Never the error's own text, which can quote a header with the token."""
    from huggingface_hub import errors

    log_in = "set HF_TOKEN or run `hf auth login` on the controller"
    causes: dict[type[Exception], str] = {
        errors.GatedRepoError: f"the model is gated; accept its terms on the Hub and {log_in}",
        errors.RepositoryNotFoundError: (
            "it is no file or folder on the controller, and the Hugging Face Hub shows no such "
            f"model; check the name, or for a private one {log_in}"
        ),
        errors.RevisionNotFoundError: "the model has no such revision; name another",
        errors.RemoteEntryNotFoundError: f"the model has no {FILE}; name its base model",
        errors.HFValidationError: "it is no file or folder, and no Hugging Face id; correct it",
        errors.OfflineModeIsEnabled: "it is no path, and is not cached; unset HF_HUB_OFFLINE",
        PermissionError: "the Hub's cache cannot be written; set HF_HOME to another folder",
    }
    for kind, cause in causes.items():
        if isinstance(error, kind):
            return cause
    if isinstance(error, errors.HfHubHTTPError):
        return f"the Hugging Face Hub answers {error.response.status_code}; check your access"
    return (
        f"it is no file or folder, and the Hugging Face Hub cannot be reached "
        f"({type(error).__name__}); check the controller's network and HF_ENDPOINT"
    )


def fetch(model: str, revision: str | None) -> Path:
    if not importlib.util.find_spec("huggingface_hub"):
        raise NixlopsError(
            "it is no file or folder, and a Hugging Face id needs a package that the controller "
            f"lacks; run `pip install huggingface_hub`, or {_INSTEAD}"
        )
    import huggingface_hub as hub
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    try:
        # The download would try an unreachable Hub again and again, for minutes.
        hub.get_hf_file_metadata(hub.hf_hub_url(model, FILE, revision=revision), timeout=_TIMEOUT)
        return Path(hub.hf_hub_download(model, FILE, revision=revision))
    except Exception as error:  # its HTTP library, and so its errors, differ between releases
        cause = _cause(error)
    try:
        return Path(hub.hf_hub_download(model, FILE, revision=revision, local_files_only=True))
    except (OSError, ValueError):
        raise NixlopsError(f"{cause}, or {_INSTEAD}") from None
