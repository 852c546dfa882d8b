package controller_test

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"finlua"
	"finlua/controller"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/finalizer"
)

const script = `local finlua = require "finlua"
for _, name in ipairs { "a", "b" } do
  finlua.register("example.com/" .. name, { resource = "pods", all = true, finalize = function(obj)
    obj.status = { message = name }
    return obj:get_labels().ready == "yes" or finlua.wait(7, "not yet")
  end })
end`

func setUp(t *testing.T, pod *corev1.Pod) *controller.Adapter {
	path := filepath.Join(t.TempDir(), "s.lua")
	err := os.WriteFile(path, []byte(script), 0o600)
	engine, other := finlua.New(finlua.Options{Scripts: []string{path}, Logger: slog.New(slog.DiscardHandler)})
	if err := errors.Join(err, other); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { engine.Close() })
	cluster := fake.NewClientBuilder().WithObjects(pod).Build()
	return &controller.Adapter{Engine: engine, Client: cluster, Reader: cluster}
}

func newPod(name string, keys ...string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "n", Finalizers: keys}}
}

func TestAFinalizerKeepsItsWaitAndReleasesOnlyItsOwnKey(t *testing.T) {
	adapter, all := setUp(t, newPod("other")), finalizer.NewFinalizers()
	if err := all.Register("example.com/a", adapter.Finalizer("example.com/a")); err != nil {
		t.Fatal(err)
	}
	pod := newPod("p", "example.com/a", "example.com/b", "example.com/unknown")
	pod.DeletionTimestamp = &metav1.Time{Time: time.Now()}
	changes, err := all.Finalize(t.Context(), pod)
	if result, err := controller.Requeue(err); err != nil || result.RequeueAfter != 7*time.Second ||
		!changes.StatusUpdated || pod.Status.Message != "a" || len(pod.Finalizers) != 3 {
		t.Errorf("%+v, %v, %+v, %+v", result, err, changes, pod)
	}

	if err := all.Register("example.com/unknown", adapter.Finalizer("example.com/unknown")); err != nil {
		t.Fatal(err)
	}
	pod.Name, pod.Labels = "q", map[string]string{"ready": "yes"}
	_, err = all.Finalize(t.Context(), pod)
	if _, err := controller.Requeue(err); err == nil || !slices.Equal(pod.Finalizers, []string{"example.com/b", "example.com/unknown"}) {
		t.Errorf("%v, %v", err, pod.Finalizers)
	}
	if result, err := controller.Requeue(nil); err != nil || !result.IsZero() {
		t.Errorf("%v, %v", result, err)
	}
}

func TestReconcileSavesKeysAndStatus(t *testing.T) {
	pod := newPod("p", "other.io/f")
	pod.Labels = map[string]string{"ready": "yes"}
	adapter := setUp(t, pod)
	step := func() {
		_, err := adapter.Reconcile(t.Context(), pod)
		if err := errors.Join(err, adapter.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), pod)); err != nil {
			t.Fatal(err)
		}
	}
	if step(); len(pod.Finalizers) != 3 {
		t.Fatal(pod.Finalizers)
	}
	if err := adapter.Client.Delete(t.Context(), pod); err != nil {
		t.Fatal(err)
	}
	pod.DeletionTimestamp, pod.Labels = &metav1.Time{Time: time.Now()}, nil // as from a cache that is behind
	if step(); !slices.Equal(pod.Finalizers, []string{"other.io/f"}) || pod.Status.Message != "b" {
		t.Errorf("%+v", pod)
	}
}
