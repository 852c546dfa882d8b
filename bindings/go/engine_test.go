package finlua_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"finlua"
)

const key = "example.com/k"

func write(t *testing.T, path, options, body string) {
	text := fmt.Sprintf(`local finlua, host = require "finlua", require "finlua.host"
finlua.register(%q, { resource = "cm", all = true, %s finalize = function(obj, ctx) %s end })`, key, options, body)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, options, body string, f finlua.Function) (*finlua.Engine, string) {
	path := filepath.Join(t.TempDir(), "s.lua")
	write(t, path, options, body)
	engine, err := finlua.New(finlua.Options{Scripts: []string{path}, Functions: map[string]finlua.Function{"f": f},
		Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { engine.Close() })
	return engine, path
}

func doomed(name any) map[string]any {
	return map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{
		"name": fmt.Sprint("o", name), "uid": fmt.Sprint("u", name), "finalizers": []string{key}, "deletionTimestamp": "2026-01-01T00:00:00Z"}}
}

func expect(t *testing.T, engine *finlua.Engine, name any, outcome finlua.Outcome, message string) *finlua.Result {
	t.Helper()
	result, err := engine.Finalize(t.Context(), doomed(name))
	if err != nil || result.Keys[0].Outcome != outcome || !strings.Contains(result.Keys[0].Message, message) {
		t.Errorf("wanted %s %q, got %+v, %v", outcome, message, result, err)
	}
	return result
}

func TestGoroutinesShareTheConcurrency(t *testing.T) {
	var running, most atomic.Int32
	engine, _ := start(t, "concurrency = 2,", "return host.f(obj:get_name()) == obj:get_uid()", func(ctx context.Context, call finlua.Call) (any, error) {
		if now := running.Add(1); now > most.Load() {
			most.Store(now)
		}
		defer running.Add(-1)
		time.Sleep(5 * time.Millisecond)
		if deadline, _ := ctx.Deadline(); time.Until(deadline).Round(20*time.Second) != time.Minute ||
			call.Key != key || call.ID != call.UID || call.Object != "ConfigMap "+strings.Trim(string(call.Argument), `"`) {
			return nil, fmt.Errorf("%+v until %v", call, deadline)
		}
		return call.UID, nil
	})
	var all sync.WaitGroup
	for i := range 64 {
		all.Add(1)
		go func() { defer all.Done(); expect(t, engine, i, finlua.Released, "") }()
	}
	all.Wait()
	if most.Load() != 2 {
		t.Errorf("%d ran at once", most.Load())
	}
}

func TestABackoffHoldsUntilAnEdit(t *testing.T) {
	var attempts atomic.Int32
	engine, path := start(t, "retry = { min = 100 },", "host.f()", func(context.Context, finlua.Call) (any, error) {
		attempts.Add(1)
		panic("a slip")
	})
	for range 20 {
		if after := expect(t, engine, 1, finlua.Failed, "panic: a slip").RetryAfter; after < time.Minute {
			t.Errorf("it asks again after %v", after)
		}
	}
	if attempts.Load() != 1 {
		t.Errorf("%d attempts", attempts.Load())
	}
	write(t, path, "", "return true")
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if result, _ := engine.Finalize(t.Context(), doomed(1)); result.Keys[0].Outcome == finlua.Released {
			return
		}
	}
	t.Error("the edit never served")
}

func TestAContextCancelsOneCallAndCloseTheRest(t *testing.T) {
	began, ended := make(chan bool), make(chan string, 2)
	engine, _ := start(t, "", "return host.f()", func(ctx context.Context, call finlua.Call) (any, error) {
		began <- true
		<-ctx.Done()
		ended <- call.UID
		return true, nil
	})
	ctx, cancel := context.WithCancel(t.Context())
	errs := make(chan error)
	for i, own := range []context.Context{ctx, t.Context()} {
		go func() {
			result, err := engine.Finalize(own, doomed(i))
			if result.Keys[0].Outcome != finlua.Failed {
				err = nil
			}
			errs <- err
		}()
		<-began
	}
	cancel()
	if err, uid := <-errs, <-ended; !errors.Is(err, context.Canceled) || uid != "u0" {
		t.Errorf("%v for %s", err, uid)
	}
	engine.Close()
	_, late := engine.Finalize(t.Context(), doomed(2))
	if err := <-errs; err != finlua.ErrClosed || late != finlua.ErrClosed {
		t.Errorf("%v, and then %v", err, late)
	}
}

func TestCallsRaceWithClose(t *testing.T) {
	for range 20 {
		engine, _ := start(t, "", "return host.f()", func(context.Context, finlua.Call) (any, error) { return true, nil })
		var all sync.WaitGroup
		for i := range 8 {
			all.Add(1)
			go func() {
				defer all.Done()
				for err := error(nil); err != finlua.ErrClosed; {
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*100*time.Microsecond+50*time.Microsecond)
					_, err = engine.Finalize(ctx, doomed(i%3))
					if cancel(); err != nil && err != finlua.ErrClosed && !errors.Is(err, context.DeadlineExceeded) {
						t.Error(err)
					}
				}
			}()
		}
		time.Sleep(10 * time.Millisecond)
		engine.Shutdown(t.Context())
		all.Wait()
	}
}

func TestAPauseHolds(t *testing.T) {
	engine, _ := start(t, "", "return true", nil)
	if engine.Pause("example.com/other", "") == nil || engine.Pause(key, "why") != nil {
		t.Fatal("it pauses the wrong keys")
	}
	expect(t, engine, 1, finlua.Waiting, "paused")
	if err := engine.Resume(key); err != nil {
		t.Fatal(err)
	}
	expect(t, engine, 1, finlua.Released, "")
}

func TestLogsAreMaskedAndMistakesNamed(t *testing.T) {
	var lines bytes.Buffer
	options := finlua.Options{Scripts: []string{filepath.Join(t.TempDir(), "s.lua")},
		Secrets: map[string]string{"token": "hunter2"}, Logger: slog.New(slog.NewTextHandler(&lines, nil))}
	write(t, options.Scripts[0], "", "return +")
	if _, err := finlua.New(options); err == nil || !strings.Contains(err.Error(), "s.lua:2:") {
		t.Errorf("got %v", err)
	}
	write(t, options.Scripts[0], "", `error(finlua.config.token, 0)`)
	engine, _ := finlua.New(options)
	expect(t, engine, 1, finlua.Failed, "[secret]")
	engine.Close()
	if text := lines.String(); strings.Contains(text, "hunter2") || !strings.Contains(text, "failed: [secret] (next try") ||
		!strings.Contains(text, `s)" key=example.com/k object="ConfigMap o1" uid=u1`) {
		t.Error(text)
	}
}

func TestAFunctionCannotWaitForItsEngine(t *testing.T) {
	var engine *finlua.Engine
	other, _ := start(t, "", "return true", nil)
	engine, _ = start(t, "timeout = 20,", "host.f()", func(ctx context.Context, _ finlua.Call) (any, error) {
		if other.Close() != nil || engine.Shutdown(ctx) != finlua.ErrInsideFunction || engine.Wait() != finlua.ErrInsideFunction {
			return nil, errors.New("a wrong answer")
		}
		return nil, engine.Close()
	})
	expect(t, engine, 1, finlua.Failed, finlua.ErrInsideFunction.Error())
}

func TestNoFailureOfAFunctionPassesForASuccess(t *testing.T) {
	engine, _ := start(t, "timeout = 20,", "host.f() return true", func(_ context.Context, call finlua.Call) (any, error) {
		if call.UID == "u1" {
			runtime.Goexit()
		}
		return errors.New("as the value"), nil
	})
	expect(t, engine, 1, finlua.Failed, "its goroutine has exited")
	expect(t, engine, 2, finlua.Failed, "as the value")
}

func TestAFunctionThatIgnoresItsContextHoldsItsPlaceButNoShutdown(t *testing.T) {
	var began atomic.Int32
	mayEnd := make(chan bool)
	engine, _ := start(t, "concurrency = 1, timeout = 0.1,", "host.f()", func(context.Context, finlua.Call) (any, error) {
		began.Add(1)
		return <-mayEnd, nil
	})
	defer close(mayEnd)
	for i := range 8 {
		expect(t, engine, i, finlua.Failed, "")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := engine.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) || began.Load() != 1 {
		t.Errorf("%v, with %d at once", err, began.Load())
	}
}

func TestAnApprovalPassesAPauseAndIsAudited(t *testing.T) {
	folder := t.TempDir()
	options := finlua.Options{Scripts: []string{filepath.Join(folder, "s.lua")}, Audit: filepath.Join(folder, "audit"),
		ScriptCPU: 50 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)}
	write(t, options.Scripts[0], "", `while obj:get_name() == "o2" do end return true`)
	engine, err := finlua.New(options)
	if err != nil {
		t.Fatal(err)
	}
	defer engine.Close()
	expect(t, engine, 2, finlua.Failed, "0.05")
	if pause, err := engine.Paused(key); pause != nil || err != nil || engine.Pause(key, "why") != nil {
		t.Fatal(pause, err)
	}
	if pause, err := engine.Paused(key); err != nil || pause.By != "the host" || pause.Reason != "why" || time.Since(pause.Since).Abs() > time.Minute {
		t.Fatal(pause, err)
	}
	approved, err := engine.Approve(key, doomed(1), "it is junk")
	if err != nil || !bytes.Contains(approved, []byte("it is junk")) {
		t.Fatal(err)
	}
	if result, err := engine.Finalize(t.Context(), approved); err != nil || result.Keys[0].Outcome != finlua.Released {
		t.Fatal(result, err)
	}
	if err := engine.ApproveStored(key, "cm", "a/b", ""); err == nil || !strings.Contains(err.Error(), "no cluster") {
		t.Error(err)
	}
	engine.Close()
	if audit, _ := os.ReadFile(options.Audit); !bytes.Contains(audit, []byte(`"outcome":"cleaned"`)) {
		t.Errorf("the audit is %s", audit)
	}
}

func TestItSaysThatItsOwnNamespaceGetsNoKeys(t *testing.T) {
	var lines bytes.Buffer
	folder := t.TempDir()
	cluster := finlua.Cluster{Kubeconfig: filepath.Join(folder, "config"), OwnNamespace: "default"}
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	config := `{clusters: [{name: a, cluster: {server: "` + server.URL + `"}}], contexts: [{name: a, context: {cluster: a}}], current-context: a}`
	if err := os.WriteFile(cluster.Kubeconfig, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	write(t, filepath.Join(folder, "s.lua"), "", "return true")
	engine, err := finlua.New(finlua.Options{Scripts: []string{folder}, Cluster: &cluster, Logger: slog.New(slog.NewTextHandler(&lines, nil))})
	if err != nil {
		t.Fatal(err)
	}
	engine.Close()
	if !strings.Contains(lines.String(), `level=WARN msg="default is the engine's own namespace`) {
		t.Error(lines.String())
	}
}
