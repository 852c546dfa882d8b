// The contenders, and what their processes cost.
package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	finlua   = "finlua"
	dist     = "dist"
	kubeRs   = "kube-rs"
	tuned    = "tuned"
	whole    = "whole"
	scaffold = "scaffold"
	kopf     = "kopf"
	bare     = "bare"
)

// Calls do for each repeat and contender. Each repeat starts with another one.
func interleave(times int, contenders []string, do func(contender string)) {
	for round := range times {
		for i := range contenders {
			name := contenders[(i+round)%len(contenders)]
			if *only == "" || slices.Contains(strings.Split(*only, ","), name) {
				do(name)
			}
		}
	}
}

type process struct {
	*exec.Cmd
	log       string
	started   time.Time
	caughtUp  time.Duration // see startAndCatchUp
	server    float64       // serverCPU at its start
	anonymous float64       // the most that was seen, in MiB
}

func launch(program string, args ...string) *process {
	log := must(os.CreateTemp(scratch, "log-"))
	defer log.Close()
	p := &process{Cmd: exec.Command(program, args...), log: log.Name(), started: time.Now(), server: serverCPU()}
	p.Env = []string{"KUBECONFIG=" + *kubeconfig, "KEY=" + key, "URL=" + service.url, "PYTHONDONTWRITEBYTECODE=1"}
	p.Dir, p.Stderr = filepath.Dir(*kubeconfig), log
	p.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(p.Start())
	return p
}

func launchFinlua(script string, s space, args ...string) *process {
	return launchVersion(finlua, script, s, args...)
}

func programOf(version string) string {
	return map[string]string{finlua: *finluaPath, dist: *distPath}[version]
}

// The version is finlua or dist. A later --set wins.
func launchVersion(version, script string, s space, args ...string) *process {
	return launch(programOf(version), append([]string{"run", script, "--kubeconfig", *kubeconfig, "-n", s.name,
		"--set=key=" + key, "--set=resource=configmaps", "--set=mode=metadata", "--set=url=" + service.url},
		args...)...)
}

func ourScript() string { return filepath.Join(*sources, "cleanup.lua") }

func start(contender string, s space) *process {
	switch contender {
	case kubeRs:
		return launch(*kubeRsPath, s.name, key, service.url)
	case finlua, dist:
		return launchVersion(contender, ourScript(), s)
	case whole:
		return launchFinlua(ourScript(), s, "--set=mode=whole")
	case kopf:
		return launch(*kopfPath, "run", "--standalone", "--quiet", "-n", s.name, filepath.Join(*sources, "kopf_peer.py"))
	}
	return launch(*peerPath, "-kubeconfig", *kubeconfig, "-namespace", s.name, "-key", key, "-url", service.url,
		fmt.Sprint("-tuned=", contender == tuned))
}

func (p *process) stop() {
	if *gently {
		check(p.Process.Signal(syscall.SIGTERM))
	} else {
		check(p.Process.Kill())
	}
	_ = p.Wait()

	// The Lease of an engine that was killed would have the next one stand by.
	for _, lease := range must(typed.CoordinationV1().Leases("").List(ctx, metav1.ListOptions{LabelSelector: "finlua/engine"})).Items {
		check(typed.CoordinationV1().Leases(lease.Namespace).Delete(ctx, lease.Name, metav1.DeleteOptions{}))
	}
	check(os.Remove(p.log))
}

// Seconds of user and system time, of all its threads.
func (p *process) cpu() float64 { return cpuOf(p.Process.Pid) }

func cpuOf(pid int) float64 {
	var spent unix.Timespec
	check(unix.ClockGettime(int32(^pid<<3|2), &spent))
	return float64(spent.Nano()) / 1e9
}

// The same of the API server and etcd together. Their ids are beside the kubeconfig.
func serverCPU() (seconds float64) {
	for _, name := range []string{"kube-apiserver.pid", "etcd.pid"} {
		var pid int
		must(fmt.Sscan(string(must(os.ReadFile(filepath.Join(filepath.Dir(*kubeconfig), name)))), &pid))
		seconds += cpuOf(pid)
	}
	return seconds
}

// In MiB.
func (p *process) memory(field string) float64 {
	_, rest, found := bytes.Cut(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))), []byte(field+":"))
	if !found {
		panic(fmt.Sprintf("%s has ended:\n%s", p.Path, must(os.ReadFile(p.log))))
	}
	var kib float64
	must(fmt.Sscan(string(rest), &kib))
	return kib / 1024
}

func (p *process) await(what string, done func() bool) {
	await(what, 20*time.Millisecond, func() bool {
		p.anonymous = max(p.anonymous, p.memory("RssAnon"))
		return done()
	})
}

// Until it has used under 2% of a core for half a second.
func (p *process) awaitRest() {
	spent, since := p.cpu(), time.Now()
	p.await("it rests", func() bool {
		if now := p.cpu(); now-spent > 0.01 {
			spent, since = now, time.Now()
		}
		return time.Since(since) > time.Second/2
	})
}

func (p *process) awaitKeys(s space, name string, keys int) {
	p.await(name+" has its keys", func() bool {
		return len(must(s.Get(ctx, name, metav1.GetOptions{})).Finalizers) == keys
	})
}

func (s space) discard(name string) {
	must(s.Patch(ctx, name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null,"labels":null}}`), metav1.PatchOptions{}))
	check(s.Delete(ctx, name, metav1.DeleteOptions{}))
}

// Starts a contender, and waits until it has given its keys to the last object of the list.
func startAndCatchUp(s space, keys int, start func() *process) *process {
	const marker = "zzz"
	s.create(marker)
	p := start()
	p.awaitKeys(s, marker, keys)
	p.caughtUp = time.Since(p.started)
	p.awaitRest()
	s.discard(marker)
	return p
}
