"""Fetches a model through huggingface_hub, with its cache, token and offline mode."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from huggingface_hub import constants, errors, hf_hub_download, list_repo_files

from dnnbench.core.errors import InputError, needing_extra, shorten
from dnnbench.models.hub import CONFIG, PREFIX
from dnnbench.models.hub.exports import (
    PREPROCESSOR,
    SHARD_INDEX,
    WEIGHTS,
    checked_config,
    shard_names,
)
from dnnbench.models.problem import shard_paths

_FORM = "expected hf:OWNER/NAME, or hf:OWNER/NAME/PATH for one of its files"
_LOG_IN = "log in with 'hf auth login', or set HF_TOKEN"
_MOST_LISTED = 6


class _Missing(InputError):
    """Neither the hub nor its cache gives the file."""


class _OutOfReach(_Missing):
    """Asking again would only wait through the library's retries."""


def _first_line(error: BaseException) -> str:
    return shorten(str(error).strip().partition("\n")[0], 160)


@dataclass(frozen=True)
class _Repository:
    name: str
    revision: str | None

    def _unreachable(self, cause: BaseException | None, file: str) -> InputError:
        """The library takes a refusal, too, for a reason to look in its cache."""
        if constants.HF_HUB_OFFLINE:
            return _OutOfReach(
                "it is not in the hub's cache, and HF_HUB_OFFLINE is set; unset that"
            )
        if isinstance(cause, errors.HfHubHTTPError):
            if cause.response.status_code == HTTPStatus.NOT_FOUND:  # A mirror does not say which.
                return _Missing(f"the hub has no model {self.name}, or it has no file {file}")
            return InputError(
                f"{constants.ENDPOINT} answers with status {cause.response.status_code}; check the "
                "name and what your token may read, or try again later"
            )
        return _OutOfReach(
            f"{constants.ENDPOINT} cannot be reached ({_first_line(cause or OSError())}), and it "
            "is not in the hub's cache; check the network or HTTPS_PROXY, or give a file"
        )

    @contextmanager
    def _explained(self, file: str) -> Iterator[None]:
        try:
            yield
        except errors.GatedRepoError:
            page = f"{constants.ENDPOINT}/{self.name}"
            raise InputError(
                f"the model is gated; accept its terms at {page}, and {_LOG_IN}"
            ) from None
        except errors.RepositoryNotFoundError:
            raise InputError(
                f"the hub has no model {self.name}; check the name, or if it is private, {_LOG_IN}"
            ) from None
        except errors.RevisionNotFoundError:
            raise InputError(f"{self.name} has no branch, tag or commit {self.revision}") from None
        except errors.LocalEntryNotFoundError as error:
            raise self._unreachable(error.__cause__, file) from None
        except errors.EntryNotFoundError:
            raise _Missing(f"{self.name} has no file {file}") from None
        except errors.HFValidationError as error:
            raise InputError(f"{_FORM}. {_first_line(error)}") from None
        except errors.HfHubHTTPError as error:
            raise self._unreachable(error, file) from None
        except Exception as error:  # Those of the disk and of its HTTP client have no common base.
            raise InputError(f"cannot download {file}: {_first_line(error)}; try again") from None

    def file(self, name: str) -> Path:
        if posixpath.normpath(name).startswith(("/", "..")):
            raise InputError(f"{shorten(name)} lies outside the model's folder, and is not read")
        with self._explained(name):
            return Path(
                hf_hub_download(self.name, posixpath.normpath(name), revision=self.revision)
            )

    def choices(self) -> str:
        """A sentence with the files that could be named, if the hub tells them."""
        files = []
        with suppress(InputError), self._explained(""):
            files = list_repo_files(self.name, revision=self.revision)
        models = [name for name in files if name.lower().endswith((".onnx", ".gguf"))]
        shown = ", ".join(models[:_MOST_LISTED]) + ", ..." * (len(models) > _MOST_LISTED)
        return f". It has {shown}; name one as {PREFIX}{self.name}/PATH" * bool(models)


def _external_files(path: Path) -> set[str]:
    with needing_extra("onnx", "read ONNX"):
        from dnnbench.models.file import external_locations, read_graph
    return external_locations(read_graph(path).graph)


def _model_file(repository: _Repository, name: str) -> Path:
    """With its external data, or its later shards."""
    path, folder = repository.file(name), posixpath.dirname(name)
    is_gguf = name.lower().endswith(".gguf")
    for other in [e.name for e in shard_paths(path)] if is_gguf else sorted(_external_files(path)):
        repository.file(posixpath.join(folder, other))
    return path


def _transformers_model(repository: _Repository, folder: str) -> Path:
    """No weights are fetched for a model that cannot be exported."""

    def fetch(name: str) -> Path:
        return repository.file(posixpath.join(folder, name))

    config = fetch(CONFIG)
    if "vocab_size" not in checked_config(config):
        with suppress(_Missing):
            fetch(PREPROCESSOR)
    try:
        fetch(WEIGHTS)
    except _Missing as error:
        try:
            index = fetch(SHARD_INDEX)
        except _OutOfReach:
            raise
        except _Missing:
            raise _Missing(
                f"{error}. Weights in other forms are pickles, which may run code"
            ) from None
        for name in shard_names(index):
            fetch(name)
    return config.parent


def download(name: str) -> Path:
    """Of OWNER/NAME[@REVISION][/PATH]: the file, or the folder of a transformers model."""
    owner, model, *parts = [*name.strip("/").split("/"), ""]
    model, _, revision = model.partition("@")
    if not owner or not model:
        raise InputError(_FORM)
    repository, path = _Repository(f"{owner}/{model}", revision or None), "/".join(parts[:-1])
    try:
        if path.lower().endswith((".onnx", ".gguf")):
            return _model_file(repository, path)
        return _transformers_model(repository, path)
    except _OutOfReach:
        raise
    except _Missing as error:
        raise InputError(f"{error}{repository.choices()}") from None
