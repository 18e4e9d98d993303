"""Names that tell input files apart in a written file, without the user's folders."""

from __future__ import annotations

from .ops import without_folder


class FileLabels:
    """Labels the files of the first folder `name`, those of the second `2/name`, and so on.

    The hosts of one run share a folder, so the numbers tell different runs apart.
    """

    def __init__(self) -> None:
        self._folders: dict[str, int] = {}

    def of(self, path: str) -> str:
        name = without_folder(path)
        number = self._folders.setdefault(path.removesuffix(name), len(self._folders) + 1)
        return name if number == 1 else f"{number}/{name}"
