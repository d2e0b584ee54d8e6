"""The errors that people read. Each message names the cause and the remedy."""


class PetriError(Exception):
    """A fault that a person can mend. Commands print it without a traceback."""


class UnavailableError(PetriError):
    """A service did not answer. Nothing is wrong with the data, so the step is tried again."""


class UnreadableError(PetriError):
    """One uploaded file cannot be used. It is reported, and the others go on."""


class DamagedBundleError(PetriError):
    """A stored model is missing a file, or a file is not as it was written."""
