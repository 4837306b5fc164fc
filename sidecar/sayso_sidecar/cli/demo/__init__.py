"""`sayso demo`."""


def demo() -> None:
    """Watch a held refund outlive two crashes and get paid once.

    Runs real processes in a temporary folder, checks each step, and cleans up.
    """
    # Imported here, since the demo's agent shares this package and needs none of the sidecar.
    from sayso_sidecar.cli.demo.receiver import receiving
    from sayso_sidecar.cli.demo.stage import staged
    from sayso_sidecar.cli.demo.story import Story

    with receiving() as receiver, staged(receiver.url) as stage:
        Story(stage, receiver).tell()
