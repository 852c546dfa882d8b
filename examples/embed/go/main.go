// A controller-runtime reconciler that hands its cleanup to a Lua script.
//
//	go run . -kubeconfig FILE -namespace NAME -script ../../dns-record.lua -dns-url URL
package main

import (
	"context"
	"flag"
	"log"
	"time"

	"github.com/go-logr/logr/funcr"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

type reconciler struct {
	client.Client
	engine *Engine
}

func newService() *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(schema.GroupVersionKind{Version: "v1", Kind: "Service"})
	return obj
}

// Both writes carry the version that was read, so they cannot land on a namesake or undo another's.
func (r *reconciler) save(ctx context.Context, result *Result) error {
	if result.StatusUpdated {
		saved := result.Object.DeepCopy()
		if err := r.Status().Update(ctx, saved); err != nil {
			return err
		}
		result.Object.SetResourceVersion(saved.GetResourceVersion())
	}
	if result.Updated {
		return r.Update(ctx, result.Object)
	}
	return nil
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	obj := newService()
	if err := r.Get(ctx, request.NamespacedName, obj); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	result, err := r.engine.Finalize(obj)
	if err != nil {
		return ctrl.Result{}, err
	}
	for _, key := range result.Finalizers {
		if key.Outcome != "skipped" {
			log.Printf("%s: %s %s %q", request, key.Key, key.Outcome, key.Message)
		}
	}
	if err := r.save(ctx, result); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: time.Duration(result.RetryAfter * float64(time.Second))}, nil
}

func run(script, namespace, dnsURL string) error {
	engine, err := NewEngine(script, map[string]string{"dns_url": dnsURL})
	if err != nil {
		return err
	}
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Cache:   cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
		Metrics: metrics.Options{BindAddress: "0"},
	})
	if err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(manager).For(newService()).
		Complete(&reconciler{manager.GetClient(), engine})
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

func main() {
	script := flag.String("script", "", "the Lua script")
	namespace := flag.String("namespace", "default", "the namespace to watch")
	dnsURL := flag.String("dns-url", "", "finlua.config.dns_url")
	flag.Parse()
	ctrl.SetLogger(funcr.New(func(_, line string) { log.Print(line) }, funcr.Options{}))
	if err := run(*script, *namespace, *dnsURL); err != nil {
		log.Fatal(err)
	}
}
