"""`sampleworth explain`."""

from typing import TYPE_CHECKING, Any

import click

from sampleworth.cli.options import budget_options, evidence_options, network_argument
from sampleworth.cli.output import prints_result

if TYPE_CHECKING:
    from sampleworth.results.result import Result


@click.command("explain", short_help="The most probable states.")
@prints_result
@network_argument
@click.argument("targets", nargs=-1)
@evidence_options
@budget_options
def command(*, targets: tuple[str, ...], **options: Any) -> "Result":
    """The most probable states of TARGETS together (MAP), or of every unobserved variable (MPE)."""
    from sampleworth.api.explain import explain

    return explain(targets=targets or None, **options)
