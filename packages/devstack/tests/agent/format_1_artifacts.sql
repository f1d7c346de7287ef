PRAGMA application_id = 1685274945;
PRAGMA user_version = 1;
CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    shelf TEXT NOT NULL,
    key TEXT NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (shelf, key)
);
INSERT INTO entries VALUES (1, '["dev", "dev", "dev", "artifact"]', '"79f076abdd19a752db7267bfff2f9022161d120dea919fdaca2ffdfc24ca8c96"', CAST('kept' AS BLOB));
