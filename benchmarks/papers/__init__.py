"""The two papers' experiments, their stored results, and the page of claims that is built from those."""
