// What `protects` costs, where each object has a Secret of its own.
package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The requests of that method that have ended, by its metrics. It must have been given --listen.
func (p *process) requests(method string) (sum float64) {
	port := regexp.MustCompile(`listening on port (\d+)`).FindSubmatch(must(os.ReadFile(p.log)))[1]
	reply := must(http.Get(fmt.Sprintf("http://127.0.0.1:%s/metrics", port)))
	defer reply.Body.Close()
	samples := regexp.MustCompile(`api_requests_total\{method="` + method + `".*\} (\S+)`)
	for _, match := range samples.FindAllSubmatch(must(io.ReadAll(reply.Body)), -1) {
		sum += must(strconv.ParseFloat(string(match[1]), 64))
	}
	return sum
}

func addSecrets(s space) space {
	inParallel(s.count, func(i int) {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: nameOf(i), Finalizers: []string{"protected." + key}}}
		must(typed.CoreV1().Secrets(s.name).Create(ctx, secret, metav1.CreateOptions{}))
	})
	return space{s.name, s.count, slim.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(s.name)}
}

func protects() {
	script := variant("protecting", "  finalize =",
		"  protects = { secrets = function(obj) return { obj:get_name() } end },\n  finalize =")
	start := func(s space) *process {
		p := startAndCatchUp(s, 1, func() *process { return launchFinlua(script, s, "--listen=127.0.0.1:0") })
		work := fmt.Sprintf("Start over %s objects that each protect a Secret", commas(s.count))
		noteCost(work, p, 0)
		note(work, "GETs", p.requests("GET"))
		return p
	}
	large := sharedSpace(*many, finlua)
	addSecrets(large)
	start(large).stop()

	small := settledSpace(1000)
	secrets := addSecrets(small)
	p := start(small)
	defer p.stop()
	cpu, gets := p.cpu(), p.requests("GET")
	secrets.doom()
	small.doom()
	secrets.awaitEmpty()
	const work = "Delete those 1,000 Secrets, and then their objects"
	noteCost(work, p, cpu)
	note(work, "GETs", p.requests("GET")-gets)
}
