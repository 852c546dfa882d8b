CREATE TABLE uploads (
  name TEXT PRIMARY KEY,
  path TEXT NOT NULL,
  deleted_at TEXT, -- the application sets it, to delete the row
  finlua TEXT -- the engine's
);

-- A row that is revived or deleted anew starts its cleanup afresh, even within one second.
CREATE TRIGGER restart_cleanup AFTER UPDATE OF deleted_at ON uploads
WHEN old.deleted_at IS NOT new.deleted_at AND old.finlua IS NOT NULL
BEGIN
  UPDATE uploads SET finlua = NULL WHERE name = new.name;
END;

-- The engine looks for these rows every second.
CREATE INDEX deleted_uploads ON uploads (name) WHERE deleted_at IS NOT NULL OR finlua IS NOT NULL;
