"""recallscope timed beside the usual way of doing the same work. `make bench` runs it."""
