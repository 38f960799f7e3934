"""The errors that a user can fix."""


class InputError(ValueError):
    """Bad input. The message names the place, the cause and the fix."""


class Diverged(InputError):
    """Training blew up under the settings given."""
