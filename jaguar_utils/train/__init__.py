"""Fine-tune a network. The result is a model like any other."""
