"""Names that tell input files apart in a written file, without the user's folders."""

from __future__ import annotations

from .ops import without_folder


class FileLabels:
    """A file keeps its own name. From the second folder on, a number stands for the folder.

    The numbers keep the hosts of one run together, and different runs apart.
    """

    def __init__(self) -> None:
        self._folders: dict[str, int] = {}

    def of(self, path: str) -> str:
        name = without_folder(path)
        number = self._folders.setdefault(path.removesuffix(name), len(self._folders) + 1)
        return name if number == 1 else f"{number}/{name}"
