"""The pages, each with a function `show`."""
