// Package finlua runs Kubernetes finalizers that are written in Lua. One Engine serves any number of
// goroutines, and reloads its scripts when they change. It needs libfinlua, which pkg-config finds.
// For controller-runtime, see the package controller.
package finlua

// #cgo pkg-config: finlua
// #include "bridge.h"
import "C"

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"runtime/cgo"
	"sync"
	"time"
	"unsafe"
)

// ErrClosed is what a closed Engine answers.
var ErrClosed = errors.New("finlua: the engine is closed")

// ErrInsideFunction is what Close, Shutdown and Wait answer in a Function, for which they would wait.
var ErrInsideFunction = errors.New("finlua: a Function cannot wait for its engine to end; do that in a new goroutine")

// Options are those of `finlua run`, by similar names. Zero values mean the defaults.
type Options struct {
	Scripts     []string            // files, folders or builtin:NAME
	Config      map[string]string   // finlua.config
	Secrets     map[string]string   // the same, and masked in logs
	SecretFiles map[string]string   // the same from files, which are read again when they change
	Functions   map[string]Function // what scripts find in finlua.host
	AllowHosts  []string

	ScriptMemory   int // bytes
	ScriptCPU      time.Duration
	AttemptTimeout time.Duration
	Logger         *slog.Logger // slog.Default(); its handler may not call the Engine
	Audit          string       // a file, or "-" for standard output
	Listen         string       // [IP]:PORT, for /metrics, /healthz and /readyz

	// With a Cluster, scripts have finlua.kube, and `finlua pause` works.
	Cluster  *Cluster
	Database *Database // in place of a Cluster

	// These are for an Engine with a Database, or that watches a Cluster. See Wait.
	Once              bool
	Timeout           time.Duration // of Once
	Shard, ShardCount uint
}

// Cluster says how to reach Kubernetes. With no Kubeconfig it is the one that kubectl would use.
type Cluster struct {
	Kubeconfig, Context string
	QPS                 float64
	Burst               uint
	Name                string // of the Engine's Lease
	ScriptsFrom         string // a selector of ConfigMaps in the OwnNamespace

	// Where its pauses are kept. Objects there get a key only if its script's namespaces names it.
	OwnNamespace string

	// With Watch the Engine does all the work by itself, as `finlua run` does.
	Watch               bool
	Namespaces          []string
	LeaderElect, DryRun bool
}

// Engine is safe for many goroutines.
type Engine struct {
	logger  *slog.Logger
	handles []cgo.Handle
	stopped chan struct{}
	verdict error // once it has stopped
	calls   calls

	life   sync.RWMutex // held for writing only to free the engine
	turn   sync.Mutex   // for all but submitting and cancelling
	engine *C.finlua_engine
}

// texts lends Go strings to C until they are freed.
type texts []*C.char

func (t *texts) of(text string) *C.char {
	*t = append(*t, C.CString(text))
	return (*t)[len(*t)-1]
}

func (t *texts) orNull(text string) *C.char {
	if text == "" {
		return nil
	}
	return t.of(text)
}

func (t *texts) free() {
	for _, text := range *t {
		C.free(unsafe.Pointer(text))
	}
}

func failure(err *C.finlua_error) error {
	return errors.New("finlua: " + C.GoString(&err.message[0]))
}

// New loads the scripts and starts the Engine. Close it when it is no longer needed.
func New(options Options) (*Engine, error) {
	if options.Database != nil && options.Database.DB == nil {
		return nil, errors.New("finlua: the Database has no DB")
	}
	e := &Engine{logger: options.Logger, stopped: make(chan struct{})}
	if e.logger == nil {
		e.logger = slog.Default()
	}
	var err C.finlua_error
	var descriptor C.int
	if !e.configure(options, &err) || C.finlua_engine_start(e.engine, &descriptor, &err) != 0 {
		e.free()
		return nil, failure(&err)
	}
	go e.run(descriptor)
	return e, nil
}

func (e *Engine) handle(value any) C.uintptr_t {
	e.handles = append(e.handles, cgo.NewHandle(value))
	return C.uintptr_t(e.handles[len(e.handles)-1])
}

func (e *Engine) configure(o Options, err *C.finlua_error) bool {
	var t texts
	defer t.free()
	options := C.finlua_options{
		size:            C.sizeof_finlua_options,
		script_memory:   C.size_t(max(0, o.ScriptMemory)),
		script_cpu:      C.double(o.ScriptCPU.Seconds()),
		attempt_timeout: C.double(o.AttemptTimeout.Seconds()),
	}
	if e.logger.Enabled(context.Background(), slog.LevelDebug) {
		options.log_level = C.FINLUA_DEBUG
	}
	var engine *C.finlua_engine
	ok := C.go_new(&options, e.handle(e), &engine, err) == 0
	e.engine = engine
	for name, value := range o.Config {
		ok = ok && C.finlua_engine_set(engine, t.of(name), t.of(value), C.size_t(len(value)), false, err) == 0
	}
	for name, value := range o.Secrets {
		ok = ok && C.finlua_engine_set(engine, t.of(name), t.of(value), C.size_t(len(value)), true, err) == 0
	}
	for name, path := range o.SecretFiles {
		ok = ok && C.finlua_engine_set_file(engine, t.of(name), t.of(path), err) == 0
	}
	for name, function := range o.Functions {
		ok = ok && C.go_define(engine, t.of(name), e.handle(&definition{function: function, calls: &e.calls}), err) == 0
	}
	for _, host := range o.AllowHosts {
		ok = ok && C.finlua_engine_allow_host(engine, t.of(host), err) == 0
	}
	for _, path := range o.Scripts {
		ok = ok && C.finlua_engine_load(engine, t.of(path), err) == 0
	}
	how := C.finlua_operation{
		size:        C.sizeof_finlua_operation,
		on_demand:   o.Database == nil,
		audit:       t.orNull(o.Audit),
		listen:      t.orNull(o.Listen),
		once:        C.bool(o.Once),
		timeout:     C.double(o.Timeout.Seconds()),
		shard:       C.size_t(o.Shard),
		shard_count: C.size_t(o.ShardCount),
	}
	if d := o.Database; d != nil {
		tables, _ := json.Marshal(d.Tables)
		query := e.handle(&definition{function: d.query, calls: &e.calls})
		ok = ok && C.go_use_database(engine, t.of(string(tables)), C.double(d.Poll.Seconds()), query, err) == 0
	}
	if c := o.Cluster; c != nil {
		for _, name := range c.Namespaces {
			ok = ok && C.finlua_engine_add_namespace(engine, t.of(name), err) == 0
		}
		cluster := C.finlua_cluster{size: C.sizeof_finlua_cluster, kubeconfig: t.orNull(c.Kubeconfig), context: t.orNull(c.Context)}
		cluster.qps, cluster.burst = C.double(c.QPS), C.size_t(c.Burst)
		how.name, how.scripts_from = t.orNull(c.Name), t.orNull(c.ScriptsFrom)
		how.leader_elect, how.dry_run = C.bool(c.LeaderElect), C.bool(c.DryRun)
		how.on_demand, how.own_namespace = C.bool(!c.Watch), t.orNull(c.OwnNamespace)
		ok = ok && C.finlua_engine_connect(engine, &cluster, err) == 0
	}
	return ok && C.finlua_engine_operate(engine, &how, err) == 0
}

func (e *Engine) run(descriptor C.int) {
	defer close(e.stopped)
	defer e.free()
	var err C.finlua_error
	for running := C.bool(true); running; {
		e.turn.Lock()
		if C.finlua_engine_step(e.engine, &running, &err) != 0 {
			e.verdict = failure(&err)
		}
		due := C.finlua_engine_deadline(e.engine)
		e.turn.Unlock()
		if running {
			C.go_wait(descriptor, due)
		}
	}
}

// alive calls use unless the Engine has been freed.
func (e *Engine) alive(use func() error) error {
	e.life.RLock()
	defer e.life.RUnlock()
	if e.engine == nil {
		return ErrClosed
	}
	return use()
}

func (e *Engine) between(call func(*texts, *C.finlua_error) C.finlua_status) error {
	return e.alive(func() error {
		var t texts
		var err C.finlua_error
		defer t.free()
		e.turn.Lock()
		defer e.turn.Unlock()
		defer C.finlua_engine_cancel(e.engine, 0) // its next step may be due sooner now
		if call(&t, &err) != 0 {
			return failure(&err)
		}
		return nil
	})
}

func (e *Engine) stop() {
	_ = e.alive(func() error {
		C.finlua_engine_stop(e.engine)
		return nil
	})
}

// Wait returns once the Engine has ended. With Once, it is an error if a key is still held.
func (e *Engine) Wait() error {
	if e.calls.hasCaller() {
		return ErrInsideFunction
	}
	<-e.stopped
	return e.verdict
}

// Shutdown lets the running attempts finish, frees the Engine, and waits for the Functions that are
// still running. If ctx ends first, it cancels the attempts, waits for no Function, and gives the
// cause.
func (e *Engine) Shutdown(ctx context.Context) error {
	if e.calls.hasCaller() {
		return ErrInsideFunction
	}
	e.stop()
	defer context.AfterFunc(ctx, e.stop)()
	<-e.stopped
	returned := make(chan struct{})
	go func() {
		e.calls.Wait()
		close(returned)
	}()
	select {
	case <-returned:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// Close cancels the running attempts, frees the Engine, and waits for the Functions.
func (e *Engine) Close() error {
	if e.calls.hasCaller() {
		return ErrInsideFunction
	}
	e.stop()
	return e.Shutdown(context.Background())
}

func (e *Engine) free() {
	e.life.Lock()
	defer e.life.Unlock()
	C.finlua_engine_free(e.engine)
	for _, handle := range e.handles {
		handle.Delete()
	}
	e.engine, e.handles = nil, nil
}

func attributes(key, object, uid *C.char) (found []slog.Attr) {
	for i, text := range []*C.char{key, object, uid} {
		if *text != 0 {
			found = append(found, slog.String([]string{"key", "object", "uid"}[i], C.GoString(text)))
		}
	}
	return found
}

//export finluaLog
func finluaLog(handle C.uintptr_t, record *C.finlua_log_record) {
	logger := cgo.Handle(handle).Value().(*Engine).logger
	logger.LogAttrs(context.Background(), slog.Level(4*record.level), C.GoString(record.message),
		attributes(record.key, record.object, record.uid)...)
}
