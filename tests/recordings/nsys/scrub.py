"""Strips an export of `nsys export`, of type sqlite or json, of all that describes the machine, in place."""

import json
import sqlite3
import sys
from pathlib import Path

KEPT = ("CUPTI_", "ENUM_", "NVTX_", "StringIds", "TARGET_INFO_GPU", "TARGET_INFO_CUDA_DEVICE",
        "PROFILER_OVERHEAD", "DIAGNOSTIC_EVENT", "META_DATA_EXPORT")
NAMES = ("nameId", "textId", "mangledName", "demangledName", "shortName")


def scrub_sqlite(path: Path) -> None:
    db = sqlite3.connect(path, isolation_level=None)
    used: set[str] = set()
    for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
        if not table.startswith(KEPT):
            db.execute(f"DROP TABLE {table}")
            continue
        for (column,) in db.execute("SELECT name FROM pragma_table_info(?)", [table]).fetchall():
            if column in NAMES:
                used.update(str(id) for (id,) in db.execute(f"SELECT {column} FROM {table}") if id is not None)
    db.executescript(f"""
        DELETE FROM StringIds WHERE id NOT IN ({",".join(used)});
        DELETE FROM DIAGNOSTIC_EVENT WHERE severity NOT IN (2, 3);
        DELETE FROM META_DATA_EXPORT WHERE name NOT LIKE 'EXPORT_SCHEMA%' AND name NOT LIKE 'EXPORT_PRODUCT%';
        UPDATE TARGET_INFO_GPU SET uuid = NULL, busLocation = NULL;
        VACUUM;
    """)


def scrub_json(path: Path) -> None:
    """Keeps the events of the host's threads, and their names."""
    strings, *rows = map(json.loads, path.read_text().splitlines())
    rows = [row for row in rows if "TraceProcessEvent" in row]
    for row in rows:
        row["TraceProcessEvent"].get("cudaJIT", {}).pop("CachePath", None)
    used = {int(row["TraceProcessEvent"]["name"]) for row in rows}
    strings = {"data": [text if at in used else "" for at, text in enumerate(strings["data"])]}
    path.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in [strings, *rows]))


export = Path(sys.argv[1])
(scrub_json if export.suffix == ".json" else scrub_sqlite)(export)
