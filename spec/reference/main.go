// The reference for spec/cluster/reference_spec.lua: it makes the call on its standard input with
// client-go's metadata client, and prints what that gave.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

type call struct {
	Verb, Namespace, Name string
	Resource              schema.GroupVersionResource
	Subresources          []string
	PatchType             types.PatchType
	Body                  json.RawMessage
	Get                   metav1.GetOptions
	List                  metav1.ListOptions
	Patch                 metav1.PatchOptions
	Delete                metav1.DeleteOptions
}

func perform(client metadata.Interface, c call) (any, error) {
	ctx := context.Background()
	resource := client.Resource(c.Resource).Namespace(c.Namespace)
	switch c.Verb {
	case "get":
		return resource.Get(ctx, c.Name, c.Get, c.Subresources...)
	case "list":
		return resource.List(ctx, c.List)
	case "patch":
		return resource.Patch(ctx, c.Name, c.PatchType, c.Body, c.Patch, c.Subresources...)
	case "delete":
		return nil, resource.Delete(ctx, c.Name, c.Delete, c.Subresources...)
	case "delete_collection":
		return nil, resource.DeleteCollection(ctx, c.Delete, c.List)
	case "watch":
		watch, err := resource.Watch(ctx, c.List)
		if err != nil {
			return nil, err
		}
		events := []any{}
		for event := range watch.ResultChan() {
			events = append(events, map[string]any{"type": event.Type, "object": event.Object})
		}
		return events, nil
	}
	return nil, fmt.Errorf("unknown verb %q", c.Verb)
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: reference SERVER < call.json")
	}
	client, err := metadata.NewForConfig(&rest.Config{Host: os.Args[1]})
	if err != nil {
		log.Fatal(err)
	}
	var c call
	if err := json.NewDecoder(os.Stdin).Decode(&c); err != nil {
		log.Fatal(err)
	}

	result := map[string]any{}
	value, err := perform(client, c)
	var refusal apierrors.APIStatus
	switch {
	case errors.As(err, &refusal):
		result["status"] = refusal.Status()
	case err != nil:
		result["error"] = err.Error()
	default:
		result["value"] = value
	}
	if err := json.NewEncoder(os.Stdout).Encode(result); err != nil {
		log.Fatal(err)
	}
}
