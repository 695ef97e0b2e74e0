"""Models that are not a file at hand: names on the Hugging Face hub, and transformers folders."""

from os.path import isdir, isfile
from pathlib import Path

from dnnbench.core.errors import at, needing_extra

PREFIX = "hf:"
CONFIG = "config.json"


def is_transformers_folder(name: str) -> bool:
    return isfile(Path(name, CONFIG))


def model_path(name: str) -> Path:
    """The file to read. It is downloaded and exported first, if need be."""
    path = Path(name)
    if name.startswith(PREFIX):
        with needing_extra("hub", f"download {name}"):
            from dnnbench.models.hub.downloads import download
        with at(name):
            path = download(name.removeprefix(PREFIX))
    if not isdir(path):
        return path
    from dnnbench.models.hub.exports import exported

    with at(name):
        return exported(path, name)
