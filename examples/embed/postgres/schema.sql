-- The "C" collation sorts by bytes, as the engine needs.
CREATE TABLE tenants (name text COLLATE "C" PRIMARY KEY, object jsonb NOT NULL);
