"""The templates of a page in the report's style, in which users' text stays text."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from petri_core.reports.account import one_line


def templates(*packages: str) -> Environment:
    """The report's own, and those of `packages`."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, __package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["line"] = one_line
    return environment
