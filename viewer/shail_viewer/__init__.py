"""Watch runs, save them as films, and record demonstrations by hand."""

import os

from shail_protocol.errors import ShailError

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # Its banner would spoil --json.

_REMEDY = (
    "It shares its files with pygame, so remove both and install it alone: "
    "pip uninstall -y pygame pygame-ce && pip install pygame-ce"
)

try:
    import pygame.font
except (ImportError, AttributeError) as error:
    raise ShailError(f"The viewer cannot load pygame-ce ({error}). {_REMEDY}") from None
if not getattr(pygame, "IS_CE", False):
    raise ShailError(f"The viewer found pygame, and needs pygame-ce. {_REMEDY}")
