ALTER TABLE events RENAME alarm TO subject;
ALTER TABLE alarms RENAME alarm TO subject;
ALTER TABLE alarms ADD incident TEXT;
CREATE INDEX alarms_by_incident ON alarms (incident) WHERE incident NOT NULL;

CREATE TABLE incidents (
    raised INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    network TEXT NOT NULL,
    open INTEGER NOT NULL,
    committed_at INTEGER NOT NULL,
    subject BLOB NOT NULL,
    incident TEXT
);
CREATE INDEX incidents_by_network ON incidents (network);
CREATE INDEX incidents_by_state ON incidents (open);

CREATE TABLE unpublished (key INTEGER PRIMARY KEY, done INTEGER NOT NULL);
