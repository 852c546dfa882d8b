package main

/*
#cgo pkg-config: finlua
#include <finlua/finlua.h>
#include <stdlib.h>
*/
import "C"

import (
	"encoding/json"
	"errors"
	"sync"
	"unsafe"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Engine is a finlua engine, which one goroutine at a time may use.
type Engine struct {
	lock   sync.Mutex
	handle *C.finlua_engine
}

// Result says what to save, and when to ask again.
type Result struct {
	Object                 *unstructured.Unstructured
	Updated, StatusUpdated bool
	RetryAfter             float64
	Finalizers             []struct{ Key, Outcome, Message string }
}

func failure(err *C.finlua_error) error {
	return errors.New(C.GoString(&err.message[0]))
}

// NewEngine loads a script or a folder, with these values in finlua.config.
func NewEngine(path string, config map[string]string) (*Engine, error) {
	var handle *C.finlua_engine
	var err C.finlua_error
	status := C.finlua_engine_new(nil, &handle, &err)
	for name, value := range config {
		cName, cValue := C.CString(name), C.CString(value)
		defer C.free(unsafe.Pointer(cName))
		defer C.free(unsafe.Pointer(cValue))
		if status == C.FINLUA_OK {
			status = C.finlua_engine_set(handle, cName, cValue, C.size_t(len(value)), false, &err)
		}
	}
	cPath := C.CString(path)
	defer C.free(unsafe.Pointer(cPath))
	if status != C.FINLUA_OK || C.finlua_engine_load(handle, cPath, &err) != C.FINLUA_OK {
		C.finlua_engine_free(handle)
		return nil, failure(&err)
	}
	return &Engine{handle: handle}, nil
}

// Finalize gives each key its turn. A key that fails is in the result, and is no error.
func (e *Engine) Finalize(obj *unstructured.Unstructured) (*Result, error) {
	text, problem := obj.MarshalJSON()
	if problem != nil {
		return nil, problem
	}
	var result *C.finlua_result
	var err C.finlua_error
	e.lock.Lock()
	C.finlua_engine_finalize(e.handle, (*C.char)(unsafe.Pointer(&text[0])), C.size_t(len(text)), &result, &err)
	e.lock.Unlock()
	if result == nil {
		return nil, failure(&err)
	}
	defer C.finlua_result_free(result)
	report := C.finlua_result_to_json(result)
	defer C.finlua_free(report)
	decoded := &Result{}
	return decoded, json.Unmarshal([]byte(C.GoString(report)), decoded)
}
