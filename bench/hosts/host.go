//go:build ignore

// host call|approve SCRIPT OBJECT TIMES
// host serve SCRIPT KUBECONFIG NAMESPACE HOME
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"strconv"

	"finlua"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	clean := func(context.Context, finlua.Call) (any, error) { return true, nil }
	options := finlua.Options{Scripts: os.Args[2:3], Functions: map[string]finlua.Function{"clean": clean}}
	if os.Args[1] == "serve" {
		options.Cluster = &finlua.Cluster{
			Watch: true, Kubeconfig: os.Args[3], Namespaces: os.Args[4:5], OwnNamespace: os.Args[5],
		}
		log.Fatal(must(finlua.New(options)).Wait())
	}
	engine, deleted := must(finlua.New(options)), json.RawMessage(must(os.ReadFile(os.Args[3])))
	for range must(strconv.Atoi(os.Args[4])) {
		object := deleted
		if os.Args[1] == "approve" {
			object = must(engine.Approve("example.com/k", deleted, ""))
		}
		if key := must(engine.Finalize(context.Background(), object)).Keys[0]; key.Outcome != finlua.Released {
			log.Fatal(key.Message)
		}
	}
}
