"""The database's tables, by subject. Any service may read one, and one service writes it.

The broker writes those that are not named for another service.
"""

import importlib
import pkgutil

from robot_arena.core.database.tables.base import Base

__all__ = ["Base"]

# Tables refer to each other by name, so all of them have to be declared before any is used.
for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
