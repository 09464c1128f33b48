"""Printing figures, as Markdown."""


def table(title, columns, rows):
    print(f"\n### {title}\n")
    for cells in (columns, ["---", *["--:"] * (len(columns) - 1)], *rows):
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def spread(values, form):
    """The lowest and the highest, to show how far a median can be trusted."""
    return f"{min(values):{form}} to {max(values):{form}}"
