//go:build linux

package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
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
	name, address, tlsAddress, state, apiURL string
	cmd                                      *exec.Cmd
}

func (b *bench) newPort() string {
	b.ports++
	return strconv.Itoa(20000 + b.ports)
}

// launch returns once the address, if there is one, takes connections.
func (b *bench) launch(name, address, program string, args ...string) (*process, error) {
	log, err := os.CreateTemp(b.folder, "log")
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	p := &process{name: name, address: address, cmd: exec.Command(program, args...)}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(time.Minute); address != ""; time.Sleep(5 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			return p, conn.Close()
		} else if time.Now().After(deadline) {
			p.stop()
			text, _ := os.ReadFile(log.Name())
			return nil, fmt.Errorf("%s did not start: %.2000s", name, text)
		}
	}
	return p, nil
}

// ours starts Pilotlight on a folder that has data, assets and perhaps loaders. With
// those, it answers firmware too.
func (b *bench) ours(name, site string) (*process, error) { return b.serve(name, site, "state", true) }

func (b *bench) serve(name, site, stateFolder string, firmware bool, more ...string) (*process, error) {
	host, api, state := "127.0.0.1:", "127.0.0.1:"+b.newPort(), filepath.Join(site, stateFolder)
	args := append([]string{"serve", "--data-path", site + "/data", "--assets-path", site + "/assets", "--state-path", state, "--api-address", api}, more...)
	if _, err := os.Stat(site + "/loaders"); err == nil {
		args = append(args, "--boot-network", "0.0.0.0/0") // the fleet has no link of its own
		if host = serverAddr + ":"; firmware {
			args = append(args, "--interface", "lo", "--loader-path", site+"/loaders", "--advertise-address", serverAddr)
		}
	}
	address, tlsAddress, program := host+b.newPort(), host+b.newPort(), b.binary
	args = append(args, "--address", address, "--tls-address", tlsAddress)
	if b.profiles != "" {
		program, args = os.Args[0], append([]string{"profiled", filepath.Join(b.profiles, filepath.Base(site)+"-"+api[10:]+".pprof")}, args...)
	}
	p, err := b.launch(name, api, program, args...)
	if err != nil {
		return nil, err
	}
	p.address, p.tlsAddress, p.state, p.apiURL = address, tlsAddress, state, "http://"+api
	response, err := http.Get(p.apiURL + "/healthz") // which is answered once all is loaded
	if err != nil {
		p.stop()
		return nil, err
	}
	return p, response.Body.Close()
}

func (p *process) api() (*client.Client, error) {
	token, err := keys.AdminToken(p.state)
	if err != nil {
		return nil, err
	}
	return client.New(client.Config{URL: p.apiURL, Token: token, StatePath: p.state, Patience: 5 * time.Second})
}

func (b *bench) theirs(name, site string) (*process, error) {
	address := "127.0.0.1:" + b.newPort()
	return b.launch(name, address, b.matchbox, "-address", address, "-data-path", site+"/data", "-assets-path", site+"/assets")
}

// pause keeps a server that is not being measured from using the cores.
func (p *process) pause()  { _ = p.cmd.Process.Signal(syscall.SIGSTOP) }
func (p *process) resume() { _ = p.cmd.Process.Signal(syscall.SIGCONT) }

func (p *process) stop() { p.end(syscall.SIGTERM) }

func (p *process) end(signal syscall.Signal) {
	p.resume()
	_ = p.cmd.Process.Signal(signal) // it may have ended already
	_ = p.cmd.Wait()
}

// cpu is the time that all its threads have spent, in user and system mode.
func (p *process) cpu() time.Duration {
	var spent unix.Timespec
	// The clock of another process's CPU time, as clock_getcpuclockid names it.
	_ = unix.ClockGettime(int32(^p.cmd.Process.Pid<<3|2), &spent)
	return time.Duration(spent.Nano())
}

// memory is its resident bytes, without mapped files.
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

// tally is some units of work, and what they took.
type tally struct {
	units     float64
	cpu, wall time.Duration
}

func (t tally) rate() float64       { return t.units / t.wall.Seconds() }
func (t tally) each() time.Duration { return time.Duration(float64(t.cpu) / t.units) }

// add measures work that returns its count of units.
func (t *tally) add(p *process, work func() (float64, error)) error {
	cpu, start := p.cpu(), time.Now()
	units, err := work()
	t.units, t.cpu, t.wall = t.units+units, t.cpu+p.cpu()-cpu, t.wall+time.Since(start)
	if err != nil {
		return fmt.Errorf("%s: %w", p.name, err)
	}
	return nil
}

// interleave gives the servers turns, each with the others paused.
func (b *bench) interleave(servers []*process, work func(*process) (float64, error)) ([]tally, error) {
	tallies := make([]tally, len(servers))
	for range b.rounds {
		for i, p := range servers {
			p.resume()
			err := tallies[i].add(p, func() (float64, error) { return work(p) })
			if p.pause(); err != nil {
				return nil, err
			}
		}
	}
	return tallies, nil
}

// crew starts servers, and stops them all.
type crew []*process

func (c *crew) add(p *process, err error) error {
	if err == nil {
		p.pause()
		*c = append(*c, p)
	}
	return err
}

func (c *crew) stop() {
	for _, p := range *c {
		p.stop()
	}
	*c = nil
}
