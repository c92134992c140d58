"""Strips an export of `nsys export --type sqlite` of all that describes the machine, in place."""

import sqlite3
import sys

KEPT = ("CUPTI_", "ENUM_", "NVTX_", "StringIds", "TARGET_INFO_GPU", "TARGET_INFO_CUDA_DEVICE",
        "PROFILER_OVERHEAD", "DIAGNOSTIC_EVENT", "META_DATA_EXPORT")
NAMES = ("nameId", "textId", "mangledName", "demangledName", "shortName")

db = sqlite3.connect(sys.argv[1], isolation_level=None)
used = set()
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
