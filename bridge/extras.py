"""Optional dependencies, which are imported only when a setting chooses them."""

from collections.abc import Iterator
from contextlib import contextmanager

from callspan.protocols.errors import SetupError


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Cover imports from an extra, and name its install command if they fail."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SetupError(
            f"{error.name} is missing. In callspan's folder, run: pip install '.[{extra}]'"
        ) from None
