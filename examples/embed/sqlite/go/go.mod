module finlua-uploads

go 1.24.0

require (
	finlua v0.0.0
	github.com/mattn/go-sqlite3 v1.14.55
)

replace finlua => ../../../../bindings/go
