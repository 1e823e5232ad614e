"""``autotune devices``."""

from dataclasses import asdict

from autotune.cli.output import JsonFlag, print_json, print_table, say


def devices(as_json: JsonFlag = False) -> None:
    """Show the devices that --device can name here."""
    from autotune.measure.worker import describe_devices

    usable, reasons = describe_devices()
    for reason in reasons:
        say(f"note: {reason}")
    if as_json:
        print_json([asdict(info) for info in usable])
        return
    rows = [
        (
            i.spec,
            i.name,
            i.architecture,
            i.limits.warp_size,
            f"{i.free_bytes / 1e9:.1f} GB",
            i.driver,
        )
        for i in usable
    ]
    print_table(("device", "name", "architecture", "warp", "free memory", "driver"), rows)
