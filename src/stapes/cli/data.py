"""The flags that name data, which `eval` and `finetune` share."""

import argparse
from collections.abc import Collection
from typing import TYPE_CHECKING

from stapes.cli.flags import Parser
from stapes.cli.progress import Bar
from stapes.cli.values import as_path
from stapes.errors import OptionError

if TYPE_CHECKING:
    from stapes.datasets.rows import Row


def add_data_flags(parser: Parser) -> None:
    parser.add_argument(
        "--data",
        type=as_path,
        metavar="MANIFEST|DIR",
        help="a JSON Lines, CSV or TSV manifest, a Common Voice folder, "
        "or recordings with a .txt, .srt or .vtt beside each",
    )
    parser.add_argument("--skip-bad-rows", action="store_true", help="go on without rows that cannot be used")


def rows_from(
    values: argparse.Namespace,
    *,
    splits: Collection[str | None] = (),
    language: str | None = None,
    must_fit: bool = True,
) -> "list[Row]":
    """Read the dataset that --data names, with a progress bar. The keywords are those of `read_rows`."""
    if values.data is None:
        raise OptionError("no data given; name a manifest or a folder with --data")
    from stapes.datasets.loading import BadRowsError, read_rows

    with Bar() as bar:
        bar.begin("checking the data")
        try:
            return read_rows(
                values.data,
                splits=splits,
                language=language,
                skip_bad=values.skip_bad_rows,
                must_fit=must_fit,
                progress=bar.update,
            )
        except BadRowsError as error:
            raise OptionError(f"{error} (--skip-bad-rows goes on without them)") from error
