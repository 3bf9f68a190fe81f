class InputError(ValueError):
    """A user's mistake. The message names the file, the record and the fix, in a line or two."""
