package finlua

// #include "bridge.h"
import "C"

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"runtime/cgo"
	"strings"
	"sync"
	"time"
	"unsafe"
)

// Call is a script's call of a Function.
type Call struct {
	Key, UID string
	ID       string // the script's ctx.id: unlike the UID, it survives a restore
	Object   string // such as "Service default/web"
	Argument json.RawMessage
}

// Function runs in a goroutine of its own. Its value goes to the script as JSON, and its error or
// panic is raised there. ctx has the attempt's deadline, and ends when the attempt does. Until it
// returns, it counts toward its key's concurrency.
type Function func(ctx context.Context, call Call) (any, error)

// calls are the running Functions of one Engine.
type calls struct {
	sync.WaitGroup
	goroutines sync.Map
}

// goroutine gives the caller's number. Close has no context that could tell who calls it.
func goroutine() string {
	var stack [40]byte
	return strings.Fields(string(stack[:runtime.Stack(stack[:], false)]))[1]
}

func (c *calls) hasCaller() bool {
	_, found := c.goroutines.Load(goroutine())
	return found
}

type definition struct {
	function Function
	calls    *calls
	cancels  sync.Map // by the address of the call
}

func (d *definition) invoke(ctx context.Context, call Call) (text []byte, err error) {
	own := goroutine()
	d.calls.goroutines.Store(own, nil)
	defer d.calls.goroutines.Delete(own)
	defer func() {
		if reason := recover(); reason != nil {
			err = fmt.Errorf("panic: %v", reason)
		}
	}()
	value, err := d.function(ctx, call)
	if misplaced, isError := value.(error); isError && err == nil {
		err = misplaced // its JSON would be {}, and pass for a success
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

func contextFor(deadline float64) (context.Context, context.CancelFunc) {
	if deadline > 0 {
		return context.WithDeadline(context.Background(), time.UnixMilli(int64(deadline*1000)))
	}
	return context.WithCancel(context.Background())
}

//export finluaCall
func finluaCall(handle C.uintptr_t, pending *C.finlua_call, argument *C.char) {
	d, about := cgo.Handle(handle).Value().(*definition), C.finlua_call_about(pending)
	call := Call{C.GoString(about.key), C.GoString(about.uid), C.GoString(about.id), C.GoString(about.object), []byte(C.GoString(argument))}
	ctx, cancel := contextFor(float64(about.deadline))
	address := uintptr(unsafe.Pointer(pending))
	d.cancels.Store(address, cancel)
	d.calls.Add(1)
	go func() {
		var text []byte
		err := errors.New("its goroutine has exited")
		defer func() {
			var t texts
			defer d.calls.Done()
			defer t.free()
			d.cancels.Delete(address) // first, since the answer frees the address for another call
			cancel()
			if err != nil {
				C.finlua_call_fail(pending, t.of(err.Error()))
			} else {
				C.finlua_call_return(pending, t.of(string(text)))
			}
		}()
		text, err = d.invoke(ctx, call)
	}()
}

//export finluaCancel
func finluaCancel(handle, address C.uintptr_t) {
	if cancel, found := cgo.Handle(handle).Value().(*definition).cancels.Load(uintptr(address)); found {
		cancel.(context.CancelFunc)()
	}
}
