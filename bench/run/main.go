// Measures finlua beside its peers on a real API server: ./dev bench [WORK...]
// docs/performance.md has the method. The tables go to standard output.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"
)

var (
	kubeconfig = flag.String("kubeconfig", "", "of a throwaway server")
	finluaPath = flag.String("finlua", "", "the program")
	peerPath   = flag.String("peer", "", "the program of bench/peer")
	distPath   = flag.String("dist", "", "the program of ./dev dist")
	kubeRsPath = flag.String("kube-rs", "", "the program of bench/kube-rs")
	kopfPath   = flag.String("kopf", "", "the program")
	sources    = flag.String("sources", "", "the folder bench/")
	chartPath  = flag.String("chart", "", "where to write the chart")
	only       = flag.String("only", "", "the contenders to run, with commas between; all by default")
	repeats    = flag.Int("repeats", 7, "of a drain and of the latency; the others have at most 3")
	many       = flag.Int("many", 100000, "objects in the largest runs")
	deletions  = flag.Int("deletions", 2000, "objects in a drain")
	gently     = flag.Bool("gently", false, "end with SIGTERM, for a profiler that -finlua wraps around the program")
	scratch    string
)

// The small ones go first, while etcd is small too.
var works = []struct {
	name string
	run  func()
}{
	{"status", status}, {"drain", drain}, {"latency", latency}, {"shards", shards}, {"scripts", scripts}, {"kinds", kinds}, {"keys", threeKeys},
	{"large", large}, {"strain", strain}, {"audit", audit}, {"pause", pause}, {"restore", restore}, {"ids", ids}, {"steps", steps}, {"events", events}, {"quiet", quiet}, {"settled", settled}, {"protects", protects},
	{"pending", pending}, {"tombstones", tombstones},
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func await(what string, every time.Duration, done func() bool) {
	for deadline := time.Now().Add(20 * time.Minute); !done(); time.Sleep(every) {
		if time.Now().After(deadline) {
			panic("waited in vain until " + what)
		}
	}
}

func main() {
	flag.Parse()
	var names []string
	for _, work := range works {
		names = append(names, work.name)
	}
	for _, name := range flag.Args() {
		if !slices.Contains(names, name) {
			log.Fatalf("there is no work %q; there are %s", name, strings.Join(names, ", "))
		}
	}
	scratch = must(os.MkdirTemp("", "finlua-bench-"))
	defer os.RemoveAll(scratch)
	connect()
	startService()
	for _, work := range works {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), work.name) {
			log.Print(work.name)
			work.run()
		}
	}
	fmt.Printf("Kubernetes %s\n", must(typed.ServerVersion()).GitVersion)
	report()
}
