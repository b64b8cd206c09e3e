"""Which part of a machine-learning pipeline costs the most error, and how much of it travels downstream.

`__init__.pyi` lists the public names. Each loads on first use, so an analysis never imports scikit-learn or SMAC.
"""

import lazy_loader

from pipequant.garbage import collector_paused

__version__ = "0.3.0"
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = collector_paused()(_load)
