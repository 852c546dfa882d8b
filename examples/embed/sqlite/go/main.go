// Removes the file of each deleted upload in uploads.db, and then its row: service SCRIPT
package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"log"
	"os"

	"finlua"

	_ "github.com/mattn/go-sqlite3"
)

func removeFile(_ context.Context, call finlua.Call) (any, error) {
	var path string
	if err := json.Unmarshal(call.Argument, &path); err != nil {
		return nil, err
	}
	if err := os.Remove(path); !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	return nil, nil
}

func main() {
	db, err := sql.Open("sqlite3", "file:uploads.db?mode=rw")
	if err != nil {
		log.Fatal(err)
	}
	uploads := finlua.Table{Name: "uploads", Columns: []string{"path"}}
	engine, err := finlua.New(finlua.Options{
		Scripts:   os.Args[1:],
		Database:  &finlua.Database{DB: db, Tables: []finlua.Table{uploads}},
		Functions: map[string]finlua.Function{"remove_file": removeFile},
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := engine.Wait(); err != nil {
		log.Fatal(err)
	}
}
