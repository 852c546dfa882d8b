// finlua alone, at a usual size and at ten times that.
package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func noteCost(work string, p *process, cpuBefore float64) {
	note(work, "CPU, s", p.cpu()-cpuBefore)
	note(work, "Peak RSS, MiB", p.memory("VmHWM"))
	note(work, "Anonymous, MiB", p.anonymous)
}

// A folder with a copy of our script for each resource, each with a key of its own.
func scriptsFor(resources []string) string {
	folder := must(os.MkdirTemp(scratch, "scripts-"))
	for i, resource := range resources {
		text := strings.NewReplacer("finlua.config.key", fmt.Sprintf(`"%s-%d"`, key, i),
			"finlua.config.resource", fmt.Sprintf("%q", resource)).Replace(string(must(os.ReadFile(ourScript()))))
		check(os.WriteFile(filepath.Join(folder, fmt.Sprint(i, ".lua")), []byte(text), 0o600))
	}
	return folder
}

func scripts() {
	for _, count := range []int{10, 100} {
		folder := scriptsFor(strings.Fields(strings.Repeat("configmaps ", count)))
		for range 3 {
			s := newSpace(configMaps, 0)
			p := startAndCatchUp(s, count, func() *process { return launchFinlua(folder, s) })
			noteCost(fmt.Sprintf("Start with %d scripts", count), p, 0)
			p.stop()
		}
	}
}

// The server's count of the requests for single ConfigMaps.
func objectRequests() (count float64) {
	for line := range strings.Lines(string(must(typed.RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)))) {
		if strings.HasPrefix(line, "apiserver_request_total") && strings.Contains(line, `resource="configmaps",scope="resource"`) {
			count += must(strconv.ParseFloat(strings.Fields(line)[1], 64))
		}
	}
	return count
}

func threeKeys() {
	folder := scriptsFor([]string{"configmaps", "configmaps", "configmaps"})
	for _, mode := range []string{"metadata", "whole"} {
		s := newSpace(configMaps, *deletions/2)
		inParallel(s.count, func(i int) { s.create(nameOf(i), key+"-0", key+"-1", key+"-2") })
		s.doom()
		resetService()
		before := objectRequests()
		p := launchFinlua(folder, s, "--set=mode="+mode)
		awaitDrained(s, p)
		p.stop()
		note("Requests to release an object with three of our keys: "+mode, finlua, (objectRequests()-before)/float64(s.count))
	}
}

func defineKind(kind string) schema.GroupVersionResource {
	resource := schema.GroupVersionResource{Group: "bench.example.com", Version: "v1", Resource: strings.ToLower(kind) + "s"}
	var definition unstructured.Unstructured
	check(definition.UnmarshalJSON(fmt.Appendf(nil, `{"apiVersion": "apiextensions.k8s.io/v1",
		"kind": "CustomResourceDefinition", "metadata": {"name": %q}, "spec": {"group": %q, "scope": "Namespaced",
		"names": {"kind": %q, "plural": %q}, "versions": [{"name": "v1", "served": true, "storage": true,
		"schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`,
		resource.GroupResource(), resource.Group, kind, resource.Resource)))
	definitions := definition.GroupVersionKind().GroupVersion().WithResource("customresourcedefinitions")
	must(untyped.Resource(definitions).Create(ctx, &definition, metav1.CreateOptions{}))
	await("the kind is served", 50*time.Millisecond, func() bool {
		_, err := slim.Resource(resource).List(ctx, metav1.ListOptions{})
		return err == nil
	})
	return resource
}

func kinds() {
	resources := []string{"configmaps"}
	for _, count := range []int{5, 50} {
		for len(resources) < count {
			resources = append(resources, defineKind(fmt.Sprintf("Kind%dx", len(resources))).GroupResource().String())
		}
		folder := scriptsFor(resources)
		for range 3 {
			s := newSpace(configMaps, 0)
			p := startAndCatchUp(s, 1, func() *process { return launchFinlua(folder, s) })
			p.awaitLines("] watching", count)
			noteCost(fmt.Sprintf("Start with %d kinds, a script for each", count), p, 0)
			p.stop()
		}
	}
}

func large() {
	resource := defineKind("Blob")
	for _, kib := range []int{153, 1530} {
		for range 3 {
			s := newSpace(resource, 10)
			for i := range s.count {
				blob := &unstructured.Unstructured{Object: map[string]any{"kind": "Blob",
					"apiVersion": resource.GroupVersion().String(), "data": strings.Repeat("x", kib<<10)}}
				blob.SetName(nameOf(i))
				blob.SetFinalizers([]string{key})
				must(untyped.Resource(resource).Namespace(s.name).Create(ctx, blob, metav1.CreateOptions{}))
			}
			resetService()
			p := launchFinlua(ourScript(), s.doom(), "--set=mode=whole", "--set=resource=blobs")
			awaitDrained(s, p)
			noteCost(fmt.Sprintf("Drain 10 whole objects of %s KiB", commas(kib)), p, 0)
			p.stop()
		}
	}
}

func events() {
	const seconds = 10
	s := settledSpace(1000)
	objects := must(s.List(ctx, metav1.ListOptions{})).Items
	for _, rate := range []int{100, 1000} {
		p := startAndCatchUp(s, 1, func() *process { return start(finlua, s) })
		before, started := p.cpu(), time.Now()
		inParallel(rate*seconds, func(i int) {
			time.Sleep(time.Until(started.Add(time.Duration(i) * time.Second / time.Duration(rate))))
			// The cheapest write there is: no patch to apply, and no fields to track.
			object := configMap(nameOf(i%s.count), key)
			object.Annotations = map[string]string{"n": fmt.Sprint(rate, i), "id.finlua/ConfigMap": string(objects[i%s.count].UID)}
			object.ManagedFields = make([]metav1.ManagedFieldsEntry, 1)
			must(typed.CoreV1().ConfigMaps(s.name).Update(ctx, object, metav1.UpdateOptions{}))
		})
		reached := float64(rate*seconds) / time.Since(started).Seconds()
		p.awaitRest()
		noteCost(fmt.Sprintf("%s events that need nothing, at %.0f a second", commas(rate*seconds), reached), p, before)
		p.stop()
	}
}

func shards() {
	s := keyedSpace(*deletions).doom()
	resetService()
	var both []*process
	for i := range 2 {
		both = append(both, launchFinlua(ourScript(), s, fmt.Sprintf("--shard=%d/2", i), fmt.Sprintf("--set=url=%s/%d", service.url, i)))
	}
	awaitDrained(s, both[0])
	for i, p := range both {
		p.awaitRest()
		noteCost(fmt.Sprintf("Shard %d of 2: %s of %s deletions", i, commas(cleaned(fmt.Sprintf("/%d/", i))), commas(s.count)), p, 0)
		p.stop()
	}
}

func (p *process) awaitLines(part string, count int) {
	log := must(os.Open(p.log))
	defer log.Close()
	var rest []byte
	p.await("it has logged "+part, func() bool {
		rest = append(rest, must(io.ReadAll(log))...)
		end := bytes.LastIndexByte(rest, '\n') + 1
		count -= bytes.Count(rest[:end], []byte(part))
		rest = rest[end:]
		return count <= 0
	})
}

func pending() {
	script := variant("failing", "http.delete(", "error(")
	for _, count := range []int{*many / 10, *many} {
		s := sharedSpace(count, finlua)
		p := startAndCatchUp(s, 1, func() *process { return launchFinlua(script, s) })
		before := p.memory("VmHWM")
		p.stop()
		s.doom()
		if count == *many {
			held(s, before)
			check(typed.CoordinationV1().Leases(s.name).Delete(ctx, "finlua-pauses", metav1.DeleteOptions{}))
		}
		p = launchFinlua(script, s)
		p.awaitLines("attempt 1 failed", count)
		work := fmt.Sprintf("%s objects held by a failing script", commas(count))
		note(work+", bytes each", finlua, (p.memory("VmHWM")-before)*(1<<20)/float64(count))
		noteCost(work, p, 0)
		p.stop()
	}
}

func steps() {
	script := variant("stepping", "  finalize = function(obj)\n", `  finalize = function(obj, ctx)
    for i = 1, 3 do
      ctx:step("step" .. i, function() return http.get(finlua.config.url .. "/" .. obj:get_name()).status end)
    end
`)
	for _, count := range []int{*deletions / 2, *deletions * 5} {
		s := keyedSpace(count).doom()
		resetService()
		p := launchFinlua(script, s)
		awaitDrained(s, p)
		noteCost(fmt.Sprintf("Drain %s deletions of three steps each", commas(count)), p, 0)
		p.stop()
	}
}
