//go:build ignore

// call SCRIPT OBJECT TIMES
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
	engine := must(finlua.New(finlua.Options{
		Scripts:   os.Args[1:2],
		Functions: map[string]finlua.Function{"clean": clean},
	}))
	object := json.RawMessage(must(os.ReadFile(os.Args[2])))
	for range must(strconv.Atoi(os.Args[3])) {
		if key := must(engine.Finalize(context.Background(), object)).Keys[0]; key.Outcome != finlua.Released {
			log.Fatal(key.Message)
		}
	}
}
