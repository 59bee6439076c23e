"""Does an animal re-identification model read the coat or the scenery, and does it know left flank from right?"""

import lazy_loader

# The names of `__init__.pyi` are imported on first use, so that `jaguar --help` does not wait for pandas and SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
