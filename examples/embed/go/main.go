// A controller-runtime operator that hands its cleanup to a Lua script.
//
//	go run . -kubeconfig FILE -namespace NAME -script ../../dns-record.lua -dns-url URL
package main

import (
	"context"
	"flag"
	"log"
	"log/slog"
	"time"

	"finlua"
	"finlua/controller"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

var (
	script    = flag.String("script", "", "the Lua script")
	namespace = flag.String("namespace", "default", "the namespace to watch")
	dnsURL    = flag.String("dns-url", "", "finlua.config.dns_url")
	timeout   = flag.Duration("timeout", time.Minute, "for each reconciliation")
)

func run() error {
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Cache:      cache.Options{DefaultNamespaces: map[string]cache.Config{*namespace: {}}},
		Controller: config.Controller{MaxConcurrentReconciles: 16, ReconciliationTimeout: *timeout},
		Metrics:    metrics.Options{BindAddress: "0"},
	})
	if err != nil {
		return err
	}
	engine, err := finlua.New(finlua.Options{Scripts: []string{*script}, Config: map[string]string{"dns_url": *dnsURL}})
	if err != nil {
		return err
	}
	defer engine.Close()
	finalizers := controller.New(manager, engine)

	err = ctrl.NewControllerManagedBy(manager).For(&corev1.Service{}).Complete(
		reconcile.AsReconciler(manager.GetClient(), reconciler{finalizers}))
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

type reconciler struct{ finalizers *controller.Adapter }

func (r reconciler) Reconcile(ctx context.Context, service *corev1.Service) (ctrl.Result, error) {
	result, err := r.finalizers.Reconcile(ctx, service)
	if err != nil || service.DeletionTimestamp != nil {
		return result, err
	}
	return result, nil // the operator's own work on a live object goes here
}

func main() {
	flag.Parse()
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	if err := run(); err != nil {
		log.Fatal(err)
	}
}
