// controller-runtime's entries: as kubebuilder scaffolds one, and with -tuned as cheap as its
// options allow.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/finalizer"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

var (
	tuned     = flag.Bool("tuned", false, "metadata only, no managedFields, 32 workers, patches")
	namespace = flag.String("namespace", "", "to watch")
	key       = flag.String("key", "", "the finalizer")
	url       = flag.String("url", "", "of the service")
)

type cleanup struct{ *http.Client }

func (c cleanup) Finalize(ctx context.Context, obj client.Object) (finalizer.Result, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodDelete, *url+"/"+obj.GetName(), nil)
	if err != nil {
		return finalizer.Result{}, err
	}
	reply, err := c.Do(request)
	if err != nil {
		return finalizer.Result{}, err
	}
	defer reply.Body.Close()
	if reply.StatusCode/100 != 2 {
		return finalizer.Result{}, fmt.Errorf("status %d", reply.StatusCode)
	}
	return finalizer.Result{}, nil
}

func newObject() client.Object {
	if *tuned {
		return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}}
	}
	return &corev1.ConfigMap{}
}

// An object that has lost its label still has the key.
func isOurs(obj client.Object) bool {
	return obj.GetLabels()["managed"] == "yes" || controllerutil.ContainsFinalizer(obj, *key)
}

func needsWork(obj client.Object) bool {
	held := controllerutil.ContainsFinalizer(obj, *key)
	return isOurs(obj) && held == (obj.GetDeletionTimestamp() != nil)
}

type reconciler struct {
	client.Client
	finalizer.Finalizers
}

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	obj := newObject()
	if err := r.Get(ctx, request.NamespacedName, obj); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	var patch client.Patch
	if *tuned {
		patch = client.MergeFromWithOptions(obj.DeepCopyObject().(client.Object), client.MergeFromWithOptimisticLock{})
	}
	result, err := r.Finalize(ctx, obj)
	if err != nil || !result.Updated {
		return ctrl.Result{}, err
	}
	if *tuned {
		return ctrl.Result{}, client.IgnoreNotFound(r.Patch(ctx, obj, patch))
	}
	return ctrl.Result{}, client.IgnoreNotFound(r.Update(ctx, obj))
}

func run() error {
	config := ctrl.GetConfigOrDie() // it has no rate limit
	options := ctrl.Options{
		Metrics: metrics.Options{BindAddress: "0"},
		Cache:   cache.Options{DefaultNamespaces: map[string]cache.Config{*namespace: {}}},
	}
	workers, filter := 1, isOurs
	if *tuned {
		options.Cache.DefaultTransform = cache.TransformStripManagedFields()
		workers, filter = 32, needsWork
	}
	manager, err := ctrl.NewManager(config, options)
	if err != nil {
		return err
	}
	r := reconciler{manager.GetClient(), finalizer.NewFinalizers()}
	service := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: workers}}
	if err := r.Register(*key, cleanup{service}); err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(manager).
		For(newObject()).
		WithEventFilter(predicate.NewPredicateFuncs(filter)).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		Complete(r)
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

func main() {
	flag.Parse()
	ctrl.SetLogger(logr.Discard())
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
