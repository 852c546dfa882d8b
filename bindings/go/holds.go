package finlua

// #include "bridge.h"
import "C"

import (
	"encoding/json"
	"time"
)

// Pause says why a key starts no attempt.
type Pause struct {
	By, Reason string
	Since      time.Time
	Brake      bool // whether the key's brake has tripped
}

// Pause keeps any further attempt or step of the key from starting.
func (e *Engine) Pause(key, reason string) error {
	return e.between(func(t *texts, err *C.finlua_error) C.finlua_status {
		return C.finlua_engine_pause(e.engine, t.of(key), t.of(reason), err)
	})
}

// Resume lifts the key's pause, whoever made it.
func (e *Engine) Resume(key string) error {
	return e.between(func(t *texts, err *C.finlua_error) C.finlua_status {
		return C.finlua_engine_resume(e.engine, t.of(key), err)
	})
}

// Paused gives the key's pause, whether a person, this program or its brake has made it, or nil.
func (e *Engine) Paused(key string) (*Pause, error) {
	var text *C.char
	if err := e.between(func(t *texts, err *C.finlua_error) C.finlua_status {
		return C.finlua_engine_read_pause(e.engine, t.of(key), &text, err)
	}); err != nil {
		return nil, err
	}
	defer C.finlua_free(text)
	var found struct {
		Pause
		Paused bool
		AtMs   int64
	}
	if err := json.Unmarshal([]byte(C.GoString(text)), &found); err != nil || !found.Paused {
		return nil, err
	}
	found.Since = time.UnixMilli(found.AtMs)
	return &found.Pause, nil
}

// Approve is `finlua approve`. It gives the deleted object with its approval, to save and finalize.
func (e *Engine) Approve(key string, object any, reason string) (json.RawMessage, error) {
	given, problem := json.Marshal(object)
	if problem != nil {
		return nil, problem
	}
	var text *C.char
	if err := e.between(func(t *texts, err *C.finlua_error) C.finlua_status {
		return C.finlua_engine_approve(e.engine, t.of(key), t.of(string(given)), t.of(reason), &text, err)
	}); err != nil {
		return nil, err
	}
	defer C.finlua_free(text)
	return json.RawMessage(C.GoString(text)), nil
}

// ApproveStored is the same for a row of a table, or for NAME or NAMESPACE/NAME in the cluster. It
// returns once the approval is saved.
func (e *Engine) ApproveStored(key, resource, name, reason string) error {
	return e.between(func(t *texts, err *C.finlua_error) C.finlua_status {
		return C.finlua_engine_approve_stored(e.engine, t.of(key), t.of(resource), t.of(name), t.of(reason), err)
	})
}
