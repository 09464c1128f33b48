"""What a contender's database does on a commit, asked of its own connection."""


def sqlite_settings(execute):
    journal, synchronous = (execute(f"PRAGMA {name}").fetchone()[0] for name in ("journal_mode", "synchronous"))
    return f"SQLite, journal_mode={journal.upper()}, synchronous={('OFF', 'NORMAL', 'FULL', 'EXTRA')[synchronous]}"
