"""Where model files come from: a folder that the user names, or the Hugging Face hub."""

import logging
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from callspan.protocols.errors import SetupError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Repository:
    name: str
    revision: str | None = None


@dataclass(frozen=True)
class ModelFiles:
    """With a `folder`, files live at `FOLDER/OWNER/REPOSITORY/FILE`, and otherwise in caches."""

    folder: Path | None

    @property
    def converted(self) -> Path:
        return (self.folder or platformdirs.user_cache_path("callspan")) / "converted"

    def get(self, repository: Repository, file: str) -> Path:
        """Return a file, downloading it only if it is missing."""
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        local = self.folder / repository.name if self.folder else None
        if local and (local / file).is_file():
            return local / file
        if not local:
            cached = try_to_load_from_cache(repository.name, file, revision=repository.revision)
            if isinstance(cached, str):
                return Path(cached)
        log.info("Downloading %s from %s", file, repository.name)
        # It logs every retry, where one line about the outcome says more.
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        try:
            return Path(
                hf_hub_download(
                    repository.name, file, revision=repository.revision, local_dir=local
                )
            )
        except (errors.RemoteEntryNotFoundError, errors.RepositoryNotFoundError) as error:
            raise SetupError(f"The hub has no {repository.name}/{file}. Check the name.") from error
        except Exception as error:
            cause = getattr(error, "strerror", None) or "the hub cannot be reached or refuses it"
            raise SetupError(
                f"Cannot download {repository.name}/{file}: {cause}. Check the network, or put "
                "the file at that path under a folder and name that with --models-dir."
            ) from error
