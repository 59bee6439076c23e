"""Execute chapters: one for `jaguar run`, or all of them as a Sphinx extension of the book's build."""

import lazy_loader

# Sphinx looks for `setup` here. It is imported on first use, so that a chapter's kernel does not import Sphinx.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"extension": ["setup"]})
