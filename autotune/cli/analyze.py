"""``autotune analyze``: what tuning gains, how hard it is, and how portable."""

import typer

from autotune.cli import reading
from autotune.cli.output import JsonFlag, print_json, print_table


@reading.reads_study
def analyze(read: reading.Read, as_json: JsonFlag = False) -> None:
    """Say what tuning gains, how hard it is, and how portable."""
    import textwrap

    from autotune.landscape.summary import summary_of
    from autotune.report.conclusions import conclusions_of
    from autotune.report.tables import overview
    from autotune.results.naming import printable

    study = read()
    if as_json:
        print_json(summary_of(study))
    else:
        for number, group in enumerate(study.groups):
            title = printable(group.title)
            print("\n" * bool(number) + title, "=" * len(title), sep="\n")
            for conclusion in conclusions_of(group):
                topic = f"{conclusion.topic:13}"
                print(textwrap.fill(topic + conclusion.text, 100, subsequent_indent=" " * 13))
            for table in overview(group):
                print(f"\n{table.title}")
                print_table(table.header, ([cell.text for cell in row] for row in table.rows))
    if not study.groups:
        raise typer.Exit(1)
