PRAGMA application_id = 1685274963;
PRAGMA user_version = 1;
CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    shelf TEXT NOT NULL,
    key TEXT NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (shelf, key)
);
INSERT INTO entries VALUES (1, '["devstack", "runtime", "runtime", "events"]', '"seq"', CAST('11' AS BLOB));
INSERT INTO entries VALUES (2, '["dev", "dev", "*", "session"]', '"dev"', CAST('{"session_id": "dev", "status": "open", "opened_at": 1798289090.8610632, "closed_at": null}' AS BLOB));
INSERT INTO entries VALUES (3, '["devstack", "runtime", "runtime", "task_owner"]', '"d661c38d9e72428a961f682a0110bebc"', CAST('{"owner": ["dev", "dev", "dev"], "scopes": []}' AS BLOB));
INSERT INTO entries VALUES (5, '["dev", "dev", "dev", "idempotency"]', '"k"', CAST('["d661c38d9e72428a961f682a0110bebc", "finished"]' AS BLOB));
INSERT INTO entries VALUES (6, '["dev", "dev", "dev", "task"]', '"d661c38d9e72428a961f682a0110bebc"', CAST('{"task_id": "d661c38d9e72428a961f682a0110bebc", "query": "finished", "status": "complete", "notes": [], "result": "first result", "error": null, "code": null, "created_at": 1798289090.8666027, "updated_at": 1798289090.878063}' AS BLOB));
INSERT INTO entries VALUES (7, '["dev", "dev", "dev", "memory"]', '"turns"', CAST('[{"query": "finished", "result": "first result"}]' AS BLOB));
INSERT INTO entries VALUES (8, '["devstack", "runtime", "runtime", "task_owner"]', '"a7c33bf81d544d68a18cc56675752641"', CAST('{"owner": ["dev", "dev", "dev"], "scopes": []}' AS BLOB));
INSERT INTO entries VALUES (9, '["devstack", "runtime", "runtime", "unfinished"]', '"a7c33bf81d544d68a18cc56675752641"', CAST('true' AS BLOB));
INSERT INTO entries VALUES (10, '["dev", "dev", "dev", "task"]', '"a7c33bf81d544d68a18cc56675752641"', CAST('{"task_id": "a7c33bf81d544d68a18cc56675752641", "query": "paused", "status": "paused", "notes": [], "result": null, "error": null, "code": null, "created_at": 1798289090.983186, "updated_at": 1798289090.988177}' AS BLOB));
INSERT INTO entries VALUES (11, '["devstack", "runtime", "runtime", "task_owner"]', '"1fd6f3594bec4b4ea47050874d290bed"', CAST('{"owner": ["dev", "dev", "dev"], "scopes": []}' AS BLOB));
INSERT INTO entries VALUES (12, '["devstack", "runtime", "runtime", "unfinished"]', '"1fd6f3594bec4b4ea47050874d290bed"', CAST('true' AS BLOB));
INSERT INTO entries VALUES (13, '["dev", "dev", "dev", "task"]', '"1fd6f3594bec4b4ea47050874d290bed"', CAST('{"task_id": "1fd6f3594bec4b4ea47050874d290bed", "query": "pending", "status": "pending", "notes": [], "result": null, "error": null, "code": null, "created_at": 1798289090.9951417, "updated_at": 1798289090.9951427}' AS BLOB));
INSERT INTO entries VALUES (14, '["dev", "dev", "*", "oauth_token"]', '"hub"', CAST('{"access_token": "clear-access-7731", "refresh_token": "clear-refresh-7731", "stale_at": null}' AS BLOB));
