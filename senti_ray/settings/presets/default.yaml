# The defaults, as docs/settings.md lists them.
