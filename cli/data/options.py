"""The command-line options that describe data. Each is the keyword of `read_data` with the same name."""

from typing import Annotated

import typer

LabelColumn = Annotated[
    str | None,
    typer.Option(help="A table's column of labels; by default label, class or target. '' for none."),
]
IdColumn = Annotated[
    str | None, typer.Option(help="A table's column of row names; found by default. '' for none.")
]
Ignore = Annotated[list[str] | None, typer.Option(help="A column to leave out; may be repeated.")]
Header = Annotated[
    bool | None,
    typer.Option("--header/--no-header", help="Whether a CSV file names its columns; found by default."),
]
Decimal = Annotated[
    str | None, typer.Option(help="A CSV file's decimal mark, . or , if it can be read both ways.")
]
Key = Annotated[str | None, typer.Option(help="The array of inputs in a .npz file.")]
Size = Annotated[str | None, typer.Option(help="Resize a folder's images to HEIGHTxWIDTH.")]
DivideBy = Annotated[
    float | None, typer.Option(help="Divide an array or table by this: 255 for 8-bit pixels.")
]
