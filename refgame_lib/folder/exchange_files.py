"""Tables of exchanges as Parquet files."""

from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

import pandas as pd
import pyarrow as pa

from refgame_lib.runtime.errors import InputError, logger

COLUMNS = [
    *("experiment", "speaker", "listener", "seed", "domain", "context", "position", "turn", "step", "images", "target"),
    *("choice", "target_category", "target_known", "choice_known", "correct", "caption", "memory", "listener_probs"),
]


def format_file_name(*names: str) -> str:
    """Return the file name for the games of `names`: an experiment, a speaker and its listeners."""
    return "-".join(quote(name, safe="").replace("-", "%2D") for name in names) + ".parquet"


def create_table(rows: list[dict]) -> pd.DataFrame:
    """Return `rows` as a table with the `COLUMNS`, followed by any values that the agents logged."""
    return pd.DataFrame(rows, columns=list(dict.fromkeys([*COLUMNS, *sorted({name for row in rows for name in row})])))


def encode_exchanges(rows: pd.DataFrame) -> bytes:
    """Return `rows` as Parquet, with column types that do not depend on the outcomes of the games."""
    try:
        schema = pa.Schema.from_pandas(rows, preserve_index=False)
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(f"each name given to `log_values` must hold only numbers or only text: {error}") from error
    memory_field = pa.field("memory", schema.field("images").type)  # empty lists alone would have no type
    schema = schema.set(schema.get_field_index("memory"), memory_field)
    return rows.to_parquet(index=False, schema=schema.remove_metadata())


def read_exchange_files(paths: Iterable[Path]) -> list[pd.DataFrame]:
    """Return the table in each of `paths`. A file that holds no exchanges, or copies another, is skipped."""
    tables = []
    for path in sorted(paths):
        try:
            rows = pd.read_parquet(path)
            names = [name for column in COLUMNS[:3] for name in rows[COLUMNS][column].unique()]
        except (ValueError, KeyError, OSError) as error:
            if path.stem.count("-") >= 2 and " " not in path.stem:
                raise InputError(f"{path} is damaged; restore it, or delete it to play its games again") from error
            logger.warning(f"{path} holds no exchanges, and is skipped.")
            continue
        if (original := path.with_name(format_file_name(*names))) != path and original.exists():
            logger.warning(f"{path} repeats the games of {original.name}, and is skipped.")
        else:
            tables.append(rows)
    return tables
