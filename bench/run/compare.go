// The works that every contender does.
package main

import (
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

var engines = []string{dist, kubeRs, finlua, tuned, whole, scaffold, kopf}

func releaseAll(s space) time.Duration {
	items := must(s.List(ctx, metav1.ListOptions{})).Items
	patches := make([][]byte, len(items))
	for i, item := range items {
		patches[i] = fmt.Appendf(nil, `{"metadata":{"uid":%q,"resourceVersion":%q,"finalizers":null}}`, item.UID, item.ResourceVersion)
	}
	started := time.Now()
	inParallel(len(items), func(i int) {
		must(s.Patch(ctx, items[i].Name, types.MergePatchType, patches[i], metav1.PatchOptions{}))
	})
	s.awaitEmpty()
	return time.Since(started)
}

// From the first cleanup until the last object is gone.
func awaitDrained(s space, p *process) time.Duration {
	p.await("all are cleaned up", func() bool { return cleaned("") >= s.count })
	s.awaitEmpty()
	service.Lock()
	defer service.Unlock()
	return time.Since(service.first)
}

func drain() {
	took := fmt.Sprintf("Time to start and drain %s deletions, s", commas(*deletions))
	const busy = "The same, from the first cleanup, s"
	interleave(*repeats, append(engines, bare), func(contender string) {
		s := keyedSpace(*deletions).doom()
		time.Sleep(time.Second / 2) // the server finishes what the deletes began
		if contender == bare {
			seconds := releaseAll(s).Seconds()
			note(took, contender, seconds)
			note(busy, contender, seconds)
			return
		}
		resetService()
		started := time.Now()
		p := start(contender, s)
		defer p.stop()
		seconds := awaitDrained(s, p).Seconds()
		note(took, contender, time.Since(started).Seconds())
		note(busy, contender, seconds)
		note("CPU to drain them, s", contender, p.cpu())
		note("CPU of the API server and etcd in that, s", contender, serverCPU()-p.server)
		note("Anonymous memory in that, MiB", contender, p.anonymous)
		note("Peak RSS in that, MiB", contender, p.memory("VmHWM"))
	})
}

func latency() {
	interleave(*repeats, engines, func(contender string) {
		s := settledSpace(500)
		p := startAndCatchUp(s, 1, func() *process { return start(contender, s) })
		defer p.stop()
		version := must(s.List(ctx, metav1.ListOptions{Limit: 1})).ResourceVersion
		changes := must(s.Watch(ctx, metav1.ListOptions{ResourceVersion: version}))
		defer changes.Stop()

		var asked sync.Map
		go func() {
			ticker := time.NewTicker(time.Second / 50)
			defer ticker.Stop()
			for i := range s.count {
				<-ticker.C
				asked.Store(nameOf(i), time.Now())
				go func() { check(s.Delete(ctx, nameOf(i), metav1.DeleteOptions{})) }()
			}
		}()
		var waits []float64
		for len(waits) < s.count {
			change, open := <-changes.ResultChan()
			if !open {
				panic("the watch has ended")
			}
			if change.Type == watch.Deleted {
				at, _ := asked.Load(change.Object.(metav1.Object).GetName())
				waits = append(waits, time.Since(at.(time.Time)).Seconds()*1000)
			}
		}
		slices.Sort(waits)
		note("Delete to release at 50 a second, median, ms", contender, waits[len(waits)/2])
		note("The same, p99, ms", contender, waits[len(waits)*99/100-1])
	})
}

var spaces = map[string]space{}

// The same ones serve again, as they take minutes to make. kopf has its own: it copies each
// object into an annotation, which the others would then have to carry.
func sharedSpace(count int, contender string) space {
	name := fmt.Sprint(count, contender == kopf)
	if _, made := spaces[name]; !made {
		spaces[name] = settledSpace(count)
	}
	return spaces[name]
}

func settled() {
	for _, count := range []int{0, *many / 100, *many / 10, *many} {
		contenders, times := engines, min(*repeats, 3)
		if count == *many {
			times = 9                             // a collection of the server's garbage falls into some starts, and triples their cost
			contenders = engines[:len(engines)-1] // kopf would need gigabytes and minutes
		}
		interleave(times, contenders, func(contender string) {
			s := sharedSpace(count, contender)
			p := startAndCatchUp(s, 1, func() *process { return start(contender, s) })
			defer p.stop()
			note(fmt.Sprintf("Peak RSS, %s objects, MiB", commas(count)), contender, p.memory("VmHWM"))
			note(fmt.Sprintf("Anonymous memory, %s objects, MiB", commas(count)), contender, p.anonymous)
			if count >= *many/10 {
				note(fmt.Sprintf("CPU to start over %s objects, s", commas(count)), contender, p.cpu())
			}
			if count == *many {
				note("Time to key the last of those, s", contender, p.caughtUp.Seconds())
				note("CPU of the API server and etcd for that start, s", contender, serverCPU()-p.server)
			}
		})
	}
	interleave(min(*repeats, 3), []string{dist, kubeRs, finlua, tuned}, keyDuringList)
}

func keyDuringList(contender string) {
	s := sharedSpace(*many, contender)
	p := start(contender, s)
	defer p.stop()
	time.Sleep(time.Second / 2)
	created := time.Now()
	s.create("new")
	p.awaitKeys(s, "new", 1)
	note("Time to key an object created during that list, s", contender, time.Since(created).Seconds())
	s.discard("new")
}
