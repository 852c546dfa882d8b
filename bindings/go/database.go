package finlua

import (
	"context"
	"database/sql"
	"encoding/json"
	"math"
	"time"
	"unicode/utf8"
)

// Database has the Engine do all the work on an application's tables, in place of a cluster.
type Database struct {
	DB     *sql.DB // on SQLite or PostgreSQL; the Engine uses one connection at a time
	Tables []Table
	Poll   time.Duration // between two looks for deleted rows; a second
}

// Table is one whose rows are removed only once they are cleaned up. Only Name is required.
type Table struct {
	Name          string   `json:"name"`
	Columns       []string `json:"columns,omitempty"`        // those that scripts find in a row's spec
	KeyColumn     string   `json:"key_column,omitempty"`     // "name": unique, and the row's name for scripts
	DeletedColumn string   `json:"deleted_column,omitempty"` // "deleted_at": NULL, until it is set to the time
	StateColumn   string   `json:"state_column,omitempty"`   // "finlua": TEXT, and the Engine's alone
	Resource      string   `json:"resource,omitempty"`       // what scripts call the table; its Name
}

// cell is a column's value as JSON can hold it, or else an empty map.
func cell(value any) any {
	switch it := value.(type) {
	case []byte:
		return cell(string(it))
	case string:
		if !utf8.ValidString(it) {
			return struct{}{}
		}
	case float64:
		if math.IsInf(it, 0) || math.IsNaN(it) {
			return struct{}{}
		}
	}
	return value
}

// query runs a transaction that the library has written.
func (d Database) query(ctx context.Context, call Call) (any, error) {
	var given struct {
		Writes     bool
		Statements []struct {
			SQL    string
			Values []any
		}
	}
	if err := json.Unmarshal(call.Argument, &given); err != nil {
		return nil, err
	}
	if given.Writes { // or one locked row would hold up all the others
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
	}
	tx, err := d.DB.BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback()
	run, results := read, make([]any, len(given.Statements))
	if given.Writes {
		run = write
	}
	for i, statement := range given.Statements {
		if results[i], err = run(ctx, tx, statement.SQL, statement.Values); err != nil {
			return nil, err
		}
	}
	return results, tx.Commit()
}

func write(ctx context.Context, tx *sql.Tx, statement string, values []any) (any, error) {
	result, err := tx.ExecContext(ctx, statement, values...)
	if err != nil {
		return nil, err
	}
	return result.RowsAffected()
}

func read(ctx context.Context, tx *sql.Tx, statement string, values []any) (any, error) {
	rows, err := tx.QueryContext(ctx, statement, values...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	found := [][]any{}
	for rows.Next() {
		row, places := make([]any, len(columns)), make([]any, len(columns))
		for i := range row {
			places[i] = &row[i]
		}
		if err := rows.Scan(places...); err != nil {
			return nil, err
		}
		for i := range row {
			row[i] = cell(row[i])
		}
		found = append(found, row)
	}
	return found, rows.Err()
}
