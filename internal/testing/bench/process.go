//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/keys"
)

// process is a server under measurement. It logs as it does when installed, to a file.
type process struct {
	name, address, tlsAddress, state, apiURL, log string

	cmd    *exec.Cmd
	groups int // how many it serves, in the parts that send it requests
}

func (b *bench) newPort() string {
	b.ports++
	return strconv.Itoa(20000 + b.ports)
}

// launch starts a program, which runs until stopAll. If there is an address, launch waits until it takes connections.
func (b *bench) launch(name, address, program string, args ...string) *process {
	log, err := os.CreateTemp(b.folder, "log")
	b.check(err)
	defer log.Close()
	p := &process{name: name, address: address, log: log.Name(), cmd: exec.Command(program, args...)}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	b.check(p.cmd.Start())
	b.running = append(b.running, p)
	// The pause is short and fixed, because the time to start is among the figures.
	for deadline := time.Now().Add(time.Minute); address != ""; time.Sleep(5 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			b.check(conn.Close())
			break
		}
		if time.Now().After(deadline) {
			text, _ := os.ReadFile(log.Name())
			b.t.Fatalf("%s did not start: %.2000s", name, text)
		}
	}
	return p
}

// stopAll stops the newest process first, so that etcd outlives the replicas.
func (b *bench) stopAll() {
	for _, p := range slices.Backward(b.running) {
		p.stop(syscall.SIGTERM)
	}
	b.running = nil
}

// startPilotlight serves a folder that site has written. If the folder has loaders, it answers firmware too.
func (b *bench) startPilotlight(site string) *process {
	return b.serve("Pilotlight", site, "state", true)
}

func (b *bench) serve(name, site, stateFolder string, firmware bool, more ...string) *process {
	host, apiPort, state := "127.0.0.1:", b.newPort(), filepath.Join(site, stateFolder)
	api := host + apiPort
	args := append([]string{"serve", "--data-path", site + "/data", "--assets-path", site + "/assets",
		"--state-path", state, "--api-address", api}, more...)
	if _, err := os.Stat(site + "/loaders"); err == nil {
		host = serverAddr + ":"
		args = append(args, "--boot-network", "0.0.0.0/0") // the fleet has no link of its own
		if firmware {
			args = append(args, "--interface", "lo", "--loader-path", site+"/loaders", "--advertise-address", serverAddr)
		}
	}
	address, tlsAddress, program := host+b.newPort(), host+b.newPort(), b.binary
	args = append(args, "--address", address, "--tls-address", tlsAddress)
	if b.profiles != "" {
		profile := filepath.Join(b.profiles, filepath.Base(site)+"-"+apiPort+".pprof")
		program, args = os.Args[0], append([]string{"profiled", profile}, args...)
	}
	p := b.launch(name, api, program, args...)
	p.address, p.tlsAddress, p.state, p.apiURL = address, tlsAddress, state, "http://"+api
	response, err := http.Get(p.apiURL + "/healthz") // which is answered once all is loaded
	b.check(err)
	b.check(response.Body.Close())
	return p
}

func (b *bench) api(p *process) *client.Client {
	token, err := keys.AdminToken(p.state)
	b.check(err)
	api, err := client.New(client.Config{URL: p.apiURL, Token: token, StatePath: p.state, Patience: 5 * time.Second})
	b.check(err)
	return api
}

// awaitTrials waits for the trial renders that a start leaves until no machine is booting.
func (b *bench) awaitTrials(p *process) {
	for ; ; time.Sleep(2 * time.Second) {
		log, err := os.ReadFile(p.log)
		b.check(errors.Join(err, b.t.Context().Err()))
		if bytes.Contains(log, []byte("every group's configs have been tried")) {
			return
		}
	}
}

// commits returns how many the servers have made in all.
func (b *bench) commits(servers []*process) (total float64) {
	for _, p := range servers {
		token, err := keys.AdminToken(p.state)
		b.check(err)
		request, err := http.NewRequest(http.MethodGet, p.apiURL+"/metrics", nil)
		b.check(err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		b.check(err)
		text, err := io.ReadAll(response.Body)
		b.check(errors.Join(err, response.Body.Close()))
		var count float64
		_, rest, _ := strings.Cut(string(text), "\npilotlight_store_commit_duration_seconds_count ")
		_, err = fmt.Sscan(rest, &count)
		b.check(err)
		total += count
	}
	return total
}

func (b *bench) startMatchbox(site string) *process {
	address := "127.0.0.1:" + b.newPort()
	return b.launch("Matchbox", address, b.matchbox,
		"-address", address, "-data-path", site+"/data", "-assets-path", site+"/assets")
}

// pause keeps a server that is not being measured from using the cores.
func (p *process) pause() *process {
	_ = p.cmd.Process.Signal(syscall.SIGSTOP)
	return p
}

func (p *process) resume() { _ = p.cmd.Process.Signal(syscall.SIGCONT) }

func (p *process) stop(signal syscall.Signal) {
	p.resume()
	_ = p.cmd.Process.Signal(signal) // it may have ended already
	_ = p.cmd.Wait()
}

// cpu returns the time that all the threads of the process have spent, in user and system mode.
func (p *process) cpu() time.Duration {
	var spent unix.Timespec
	// This is the clock of another process's CPU time, as clock_getcpuclockid names it.
	_ = unix.ClockGettime(int32(^p.cmd.Process.Pid<<3|2), &spent)
	return time.Duration(spent.Nano())
}

// memory returns the resident bytes of the process, without mapped files.
func (p *process) memory() int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	var kilobytes int64
	_, _ = fmt.Sscan(rest, &kilobytes)
	return kilobytes << 10
}

// watchMemory returns a function that ends the watch, and gives the peak in MB.
func (p *process) watchMemory() func() float64 {
	done, peak := make(chan struct{}), make(chan int64)
	go func() {
		for most := int64(0); ; {
			select {
			case <-done:
				peak <- max(most, p.memory())
				return
			case <-time.After(50 * time.Millisecond):
				most = max(most, p.memory())
			}
		}
	}()
	return func() float64 {
		close(done)
		return float64(<-peak) / 1e6
	}
}

// tally counts units of work, and the time that they took.
type tally struct {
	units     float64
	cpu, wall time.Duration
}

func (t tally) rate() float64       { return t.units / t.wall.Seconds() }
func (t tally) each() time.Duration { return time.Duration(float64(t.cpu) / t.units) }

// add measures work, which returns its count of units, and the CPU time that the server spends on it.
func (t *tally) add(p *process, work func() float64) {
	cpu, start := p.cpu(), time.Now()
	t.units += work()
	t.cpu += p.cpu() - cpu
	t.wall += time.Since(start)
}

// interleave gives turns to the servers, which must be paused, and resumes only the one whose turn it is.
func (b *bench) interleave(servers []*process, work func(*process) float64) []tally {
	tallies := make([]tally, len(servers))
	for range b.rounds {
		for i, p := range servers {
			p.resume()
			tallies[i].add(p, func() float64 { return work(p) })
			p.pause()
		}
	}
	return tallies
}
