"""Fact worlds, corpora, the training loop, recipes, and the runs that work them."""
