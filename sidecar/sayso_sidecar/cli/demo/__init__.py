"""`sayso demo`."""

from typing import Annotated

import typer


def demo(
    leave_open: Annotated[
        bool, typer.Option("--open", help="Leave a filled web inbox running instead, until Ctrl-C.")
    ] = False,
) -> None:
    """Watch a held refund outlive two crashes and get paid once.

    Runs real processes in a temporary folder, checks each step, and cleans up.
    If OTEL_EXPORTER_OTLP_ENDPOINT is set, the trace is sent there too.
    """
    # Imported here, since the demo's agent shares this package and needs none of the sidecar.
    from sayso_sidecar.cli.demo.receiver import receiving
    from sayso_sidecar.cli.demo.shop import open_shop
    from sayso_sidecar.cli.demo.stage import staged
    from sayso_sidecar.cli.demo.story import Story

    with receiving() as receiver, staged(receiver.url) as stage:
        if leave_open:
            open_shop(stage)
        else:
            Story(stage, receiver).tell()
