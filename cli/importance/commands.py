"""The options of `importance`."""

from pathlib import Path
from typing import Annotated

import typer

from ..data.options import Decimal, Header, IdColumn, Ignore, Key, LabelColumn, Size
from ..options import AsJson, show


def importance(
    data: Annotated[
        Path, typer.Argument(help="A CSV or Parquet table, a .npy or .npz array, or a folder of images.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="The folder for the results; by default NAME-importance.")
    ] = None,
    method: Annotated[str, typer.Option(help="mixture, or flow for the paper's algorithm.")] = "mixture",
    ridge: Annotated[float, typer.Option(help="The least variance across the data, as a share.")] = 0.01,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Fixes every random choice.")] = 0,
    as_table: Annotated[bool, typer.Option("--as-table", help="Never take the rows for images.")] = False,
    label_column: LabelColumn = None,
    id_column: IdColumn = None,
    ignore: Ignore = None,
    header: Header = None,
    decimal: Decimal = None,
    key: Key = None,
    size: Size = None,
    as_json: AsJson = False,
) -> None:
    """Rank the features of a data set without labels, and write an HTML report."""
    from . import ranking

    rows = ranking.opened(
        data,
        size,
        label_column=label_column,
        id_column=id_column,
        ignore=ignore,
        header=header,
        decimal=decimal,
        key=key,
    )
    settings = {
        "method": method,
        "ridge": ridge,
        "image_shape": None if as_table else "auto",
        "random_state": seed,
    }
    show(
        ranking.rank(rows, settings, out or Path(f"{data.resolve().stem}-importance")),
        ranking.as_text,
        as_json,
    )
