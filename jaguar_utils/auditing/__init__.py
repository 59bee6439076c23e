"""The audit: every diagnostic, for some models, on one set of photos."""
