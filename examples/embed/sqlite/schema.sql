CREATE TABLE uploads (
  name TEXT PRIMARY KEY,
  path TEXT NOT NULL,
  deleted_at TEXT, -- the application sets it, to delete the row
  finlua TEXT -- the engine's
);

-- The engine looks for these rows every second.
CREATE INDEX deleted_uploads ON uploads (name) WHERE deleted_at IS NOT NULL OR finlua IS NOT NULL;
