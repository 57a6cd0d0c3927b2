"""The commands. Options have the names of the Python functions' keywords."""
