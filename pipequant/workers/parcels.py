"""Objects packed once for all workers, together with the user's own code that workers can't import."""

import sys
import uuid
from dataclasses import dataclass
from types import ModuleType

import cloudpickle

from pipequant.errors import PipequantError
from pipequant.hashing import LIBRARY_FOLDERS


@dataclass(frozen=True)
class Parcel:
    """A worker unpacks it once and keeps the object for later calls."""

    key: str
    content: bytes


def pack(value: object, *, remote: bool = False) -> Parcel:
    """`remote` says that the workers don't see this machine's files."""
    registered = cloudpickle.list_registry_pickle_by_value()
    carried = [each for each in _loose_modules(remote) if each.__name__ not in registered]
    for module in carried:
        cloudpickle.register_pickle_by_value(module)
    try:
        return Parcel(uuid.uuid4().hex, cloudpickle.dumps(value))
    except Exception as problem:
        raise PipequantError(
            f"The pipeline or the data can't be sent to the workers ({problem}). "
            "Make clients, connections, files and locks inside the function (or in `fit`), not before, "
            "or keep them in a module of your own that you import."
        ) from problem
    finally:
        for module in carried:
            cloudpickle.unregister_pickle_by_value(module)


def _loose_modules(remote: bool) -> list[ModuleType]:
    """Modules that are not installed and that a worker would not find by name."""
    loose = []
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        top = name.partition(".")[0]
        if (
            not file
            or not file.endswith(".py")
            or file.startswith(LIBRARY_FOLDERS)
            or module.__name__ != name
        ):
            continue
        if top not in ("__main__", "pipequant") and (remote or not _importable(name)):
            loose.append(module)
    return loose


def _importable(name: str) -> bool:
    """Whether importing the module's package by name would find this very one."""
    top = name.partition(".")[0]
    specs = (each.find_spec(top, None) for each in sys.meta_path if hasattr(each, "find_spec"))
    found = next(filter(None, specs), None)
    return found is not None and found.origin == getattr(sys.modules.get(top), "__file__", None)
