"""`sampleworth info`."""

from typing import TYPE_CHECKING

import click

from sampleworth.cli.options import network_argument
from sampleworth.cli.output import prints_result

if TYPE_CHECKING:
    from sampleworth.network.network import Network
    from sampleworth.results.info import Info


@click.command("info", short_help="Describe a network.")
@prints_result
@network_argument
def command(*, network: "Network") -> "Info":
    """List the variables of NETWORK with their states and parents, and price its exact marginals."""
    from sampleworth.api.info import info

    return info(network)
