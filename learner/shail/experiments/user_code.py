"""The user's modules that an experiment names, which other machines may not have."""

import os
import sys
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any

from shail.common.arguments import name_or_code
from shail_protocol.plugins import names_code


class UserCode:
    """Modules are looked for where they are installed, beside the file, and in this folder."""

    def __init__(self, folder: Path) -> None:
        self._folders = folder.resolve(), Path.cwd()
        self._named: list[str] = []

    def resolve(self, text: str | None) -> Any:
        """`name_or_code`, which also looks beside the file, and notes the module."""
        if text and names_code(text):
            if str(self._folders[0]) not in sys.path:
                sys.path.append(str(self._folders[0]))
            self._named.append(text.split(":")[0])
        return name_or_code(text)

    def local_modules(self) -> list[ModuleType]:
        """All that were imported from the two folders, be it by name or by another module."""
        modules = list(sys.modules.items()) if self._named else []
        return [module for name, module in modules if _lies_in(self._folders, name, module)]

    def digests(self) -> dict[str, str]:
        modules = [*self.local_modules(), *(sys.modules[name] for name in self._named)]
        files = {module.__name__: getattr(module, "__file__", None) for module in modules}
        return {name: sha256(Path(f).read_bytes()).hexdigest() for name, f in files.items() if f}


def _lies_in(folders: Sequence[Path], name: str, module: ModuleType) -> bool:
    file, top = getattr(module, "__dict__", {}).get("__file__"), name.split(".")[0]
    # As text, since paths for thousands of modules are slow to build.
    homes = (str(folder).removesuffix(os.sep) + os.sep + top for folder in folders)
    return isinstance(file, str) and any(
        file == f"{home}.py" or file.startswith(home + os.sep) for home in homes
    )
