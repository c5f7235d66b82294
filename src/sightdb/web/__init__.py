"""The page and its JSON interface. Like the command line, it only calls the public API."""
