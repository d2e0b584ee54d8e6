"""The errors that people read. Each message names the cause and the remedy."""


class PetriError(Exception):
    """A fault that a person can mend. Commands print it without a traceback."""


class UnavailableError(PetriError):
    """A service did not answer. Nothing is wrong with the data, so the step is tried again."""


class UnreadableError(PetriError):
    """One uploaded file cannot be used. It is reported, and the others go on."""


class DamagedBundleError(PetriError):
    """A stored model is missing a file, or a file is not as it was written."""


def explained(error: Exception) -> str:
    """One line on any error, for someone who will not read a traceback."""
    if isinstance(error, PetriError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}." if error.filename else f"{error.strerror}."
    cause = str(error).strip().split("\n")[0]
    return f"Unexpected {type(error).__name__}: {cause.rstrip('.')}."
