//go:build linux && e2e

package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/sim"
	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/testing/tofutest"
)

// pages returns the files that match the patterns, and fails if a pattern matches none.
func pages(t *testing.T, patterns ...string) (all []string) {
	t.Helper()
	for _, pattern := range patterns {
		found, err := fs.Glob(os.DirFS(lab.Path(t, ".")), pattern)
		if err != nil || len(found) == 0 {
			t.Fatalf("no page matches %s: %v", pattern, err)
		}
		all = append(all, found...)
	}
	return all
}

// block is a fenced block of code, with the prose that comes before it.
type block struct{ prose, language, code string }

var fence = regexp.MustCompile("(?ms)(.*?)^( *)```(\\w*)\n(.*?)^ *```")

func blocks(t *testing.T, page string) (found []block) {
	for _, match := range fence.FindAllStringSubmatch(st.Read(t, lab.Path(t, page)), -1) {
		code := regexp.MustCompile("(?m)^"+match[2]).ReplaceAllString(match[4], "")
		found = append(found, block{strings.Join(strings.Fields(match[1]), " "), match[3], code})
	}
	return found
}

// code returns a page's blocks in one language.
func code(t *testing.T, page, language string) (found []string) {
	for _, b := range blocks(t, page) {
		if b.language == language {
			found = append(found, b.code)
		}
	}
	return found
}

// example is a command, and the output that the page shows for it, if any.
type example struct{ command, shown string }

// examples returns each line of an sh block, or each line of a console block that begins with "$ ".
func (b block) examples() (found []example) {
	for line := range strings.Lines(strings.ReplaceAll(b.code, "\\\n", "")) {
		command, prompted := strings.CutPrefix(strings.TrimSpace(line), "$ ")
		switch {
		case b.language == "sh" && command != "", b.language == "console" && prompted:
			found = append(found, example{command: command})
		case b.language == "console":
			found[len(found)-1].shown += line
		}
	}
	return found
}

var (
	// elsewhere matches the commands that need the internet or a system of their own. All but the
	// downloads are covered by TestTheDebServesUnderSystemd, the Terraform tests or CI itself.
	elsewhere = regexp.MustCompile(
		`^(sudo )?(make (test|install)|apt |sudoedit|systemctl|cp -r my-|cd examples/terraform |curl -fL )`)
	// declaration matches what changes the shell itself. Each command has its own shell, which repeats these.
	declaration = regexp.MustCompile(`^(\w+\(\) \{|(export )?\w+=|cd )`)
	// query matches the commands that only read, so they can be repeated until the machines have caught up.
	query = regexp.MustCompile(`^(curl|pilotlight (machines|status|events|(bootstrap|rollout) status))\b`)
	// fileName matches the comment with which a block says where the reader is to save it.
	fileName = regexp.MustCompile(`^# (\w+/\S+)\n`)
	// unstable matches what differs between runs: times and durations.
	unstable = regexp.MustCompile(`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d|\b(\d+(\.\d+)?(ms|s|m|h))+\b`)
)

// compare checks that the output has the shown lines, whole and in order. A page may leave lines
// out, and "..." stands for any part of one.
func compare(shown, output string) error {
	steady := func(line string) string {
		return strings.Join(strings.Fields(unstable.ReplaceAllString(line, "~")), " ")
	}
	rest := strings.Split(output, "\n")
	for line := range strings.Lines(strings.ReplaceAll(shown, "[y/N] y", "[y/N]")) { // only a terminal echoes
		if line = strings.TrimSpace(line); line == "" || line == "..." {
			continue
		}
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(steady(line)), `\.\.\.`, ".*") + "$")
		i := slices.IndexFunc(rest, func(printed string) bool { return pattern.MatchString(steady(printed)) })
		if i < 0 {
			return fmt.Errorf("the page shows\n%s\nbut the output is\n%s", line, output)
		}
		rest = rest[i+1:]
	}
	return nil
}

// reader follows a page on a host of the lab. Its commands see a /srv and a /var/lib of their own.
type reader struct {
	*site
	downloads          *downloadSite
	home, declarations string
	env                []string
	serving            *lab.Job
	served             example
	// patience is how long one command may take.
	patience time.Duration
}

func newReader(t *testing.T) *reader {
	l, home := lab.New(t), t.TempDir()
	r := &reader{site: &site{l, t, l.NewServer(lab.ServerConfig{})}, home: home, patience: 11 * time.Minute}
	r.check(os.CopyFS(home+"/examples", os.DirFS(lab.Path(t, "examples"))))
	r.check(os.MkdirAll(home+"/var/lib", 0o755))
	st.Write(t, home+"/srv/assets", st.Files{"vmlinuz": "a stand-in", "initrd.img": "a stand-in"})
	r.downloads = r.startDownloadSite()
	for _, sys := range []system{flatcar, fedora} {
		r.downloads.publish(sys, "0.9.0", r.downloads.standIns(sys))
	}
	r.check(os.Mkdir(home+"/bin", 0o755))
	r.check(os.Symlink(r.server.Binary, home+"/bin/pilotlight"))
	r.env = append(r.downloads.env(), "PATH="+home+"/bin:"+os.Getenv("PATH"), "PILOTLIGHT_LOADER_PATH="+r.Loaders())
	return r
}

// start runs a command with its two streams joined, as on a terminal, and answers yes if it asks.
func (r *reader) start(command string) *lab.Job {
	const enter = "exec 2>&1 <<<y; mount --bind srv /srv; mount --bind var/lib /var/lib\n"
	cmd := r.server.Host.Command("unshare", "--mount", "bash", "-euc", enter+r.declarations+command)
	cmd.Dir = r.home
	cmd.Env = append(cmd.Env, r.env...)
	return r.Start(cmd)
}

// serve takes the place of the server before it, as Ctrl-C and a new command would.
func (r *reader) serve(e example) {
	r.stopServing()
	r.serving, r.served = r.start("exec "+e.command), e
	r.eventually(e.command, func() error {
		select {
		case <-r.serving.Done():
			r.t.Fatalf("%s: %s", e.command, r.serving.Wait())
		default:
		}
		return r.start("pilotlight status --server-only").Wait().Err()
	})
}

func (r *reader) stopServing() {
	if r.serving == nil {
		return
	}
	r.serving.Signal(os.Interrupt)
	if err := r.judge(r.served, r.serving.Wait()); err != nil {
		r.t.Error(err)
	}
	r.serving = nil
}

// errorLine matches the line with which a command of ours says that it has failed.
var errorLine = regexp.MustCompile(`(?m)^(pilotlight|matchbox): `)

// judge checks a command's output, and that it fails if and only if the page shows it failing.
func (r *reader) judge(e example, result lab.Result) error {
	failed := result.Status != 0 || strings.Contains(result.Stdout, `"detail"`)
	timedOut := strings.Contains(result.Stdout, "timed out after 0s") // on a page whose machines are not booted
	if failed != errorLine.MatchString(e.shown) && !timedOut {
		return fmt.Errorf("%s: %s", e.command, result)
	}
	if err := compare(e.shown, result.Stdout); err != nil {
		return fmt.Errorf("%s: %w", e.command, err)
	}
	r.t.Logf("$ %s\n%s", e.command, result.Stdout)
	return nil
}

func (r *reader) run(e example) {
	e.command = strings.ReplaceAll(e.command, "sudo ", "")
	switch {
	case elsewhere.MatchString(e.command):
		if e.shown != "" {
			r.t.Errorf("%s is not run, so the page may show no output for it", e.command)
		}
	case declaration.MatchString(e.command):
		r.declarations += e.command + "\n"
	case strings.HasPrefix(e.command, "pilotlight serve") && !errorLine.MatchString(e.shown),
		strings.HasPrefix(e.command, "matchbox -"):
		r.serve(e)
	case strings.HasPrefix(e.command, "qemu-"):
		r.start("exec " + e.command)
	case query.MatchString(e.command):
		lab.Eventually(r.t, time.Minute, "the output", func() error { return r.judge(e, r.start(e.command).Wait()) })
	default:
		if err := r.judge(e, r.start(e.command).WaitFor(r.patience)); err != nil {
			r.t.Error(err)
		}
	}
}

// given runs commands that a page takes for granted.
func (r *reader) given(commands ...string) {
	for _, command := range commands {
		r.run(example{command: command})
	}
}

// script says how a page is followed.
type script struct {
	// cues are what the page's prose asks the reader to do, by the words in which it asks.
	cues map[string]func()
	// swaps are pairs of a text in the page's commands, and what takes its place in the lab.
	swaps []string
}

// follow saves a page's files, runs its commands and acts on its cues, in the page's order.
func (r *reader) follow(page string, s script) {
	var prose, commands string
	for _, b := range blocks(r.t, page) {
		prose += b.prose
		for cue, act := range s.cues {
			if strings.Contains(b.prose, cue) {
				act()
			}
		}
		if name := fileName.FindStringSubmatch(b.code); name != nil {
			st.Write(r.t, r.home, st.Files{name[1]: b.code})
		}
		for _, e := range b.examples() {
			commands += e.command + "\n"
			r.run(example{strings.NewReplacer(s.swaps...).Replace(e.command), e.shown})
		}
	}
	if commands == "" {
		r.t.Fatalf("%s has no commands", page)
	}
	for cue := range s.cues {
		r.check(mentions(prose, cue))
	}
	for swap := range slices.Chunk(s.swaps, 2) {
		r.check(mentions(commands, swap[0]))
	}
}

// rackMAC is the address of the guides' nth machine.
func rackMAC(n int) string { return fmt.Sprint("52:54:00:a1:9c:2", n) }

// powerOn boots the guides' nth machine, simulated, and keeps its agent reporting until the test ends.
// The disks of a used machine have a system on them.
func (s *site) powerOn(n int, used bool) {
	s.simulate(n, rackMAC(n), used, disk("sda", "sata", 480, n))
}

func disk(name, transport string, gigabytes, serial int) string {
	prefix := map[string]string{"sata": "ata", "nvme": "nvme"}[transport]
	return fmt.Sprintf(`disk NAME=%q TYPE="disk" SIZE="%d100000000" ROTA="0" RM="0" RO="0" USB="0" TRAN=%q `+
		`SERIAL="D%d" LINKS="/dev/disk/by-id/%s-Example_D%[4]d"`, name, gigabytes, transport, serial, prefix)
}

// simulate is powerOn for a machine with any address and hardware, which are facts as its installer reports them.
func (s *site) simulate(n int, mac string, used bool, facts ...string) {
	s.newSimulated(n, mac, used, facts...)(s.t.Context())
}

// newSimulated returns a function that powers the machine on, until its context ends.
func (s *site) newSimulated(n int, mac string, used bool, facts ...string) (start func(context.Context)) {
	host := s.AddHost(lab.HostConfig{MAC: mac, Addr: fmt.Sprint("10.77.0.2", n)})
	s.check(host.Run("ip", "route", "add", "default", "dev", "eth0").Err())
	address, err := net.ParseMAC(mac)
	s.check(err)
	segment := sim.NewSegment(host.ListenUDP(68), netip.MustParseAddrPort("255.255.255.255:67"))
	network := &sim.Network{DHCP: segment, TFTPPort: 69, Inside: host.Inside}
	if used {
		network.Around = reportSystem
	}
	var running sync.WaitGroup
	s.t.Cleanup(running.Wait)
	run := func(ctx context.Context) {
		var m *sim.Machine
		lab.Persist(ctx, func() error {
			m = &sim.Machine{Network: network, MAC: address, Address: netip.MustParseAddr(host.Addr), Hardware: facts, TPM: sim.NewTPM()}
			return m.PowerOn(ctx)
		})
		lab.Persist(ctx, func() error {
			_, err := m.Advance(ctx)
			return cmp.Or(err, errors.New("an agent never ends"))
		})
	}
	return func(ctx context.Context) { running.Go(func() { run(ctx) }) }
}

// reportSystem has a simulated machine's guard find a system, and ask until it may go on, as the real one does.
func reportSystem(_ *sim.Machine, r *http.Request, send func(*http.Request) ([]byte, error)) ([]byte, error) {
	if !strings.HasSuffix(r.URL.Path, "/guard") {
		return send(r)
	}
	blank, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	survey := strings.Replace(string(blank), "found\t", "found\tan EFI system partition on /dev/sda", 1)
	var answer []byte
	lab.Persist(r.Context(), func() error {
		r.Body, r.ContentLength = io.NopCloser(strings.NewReader(survey)), int64(len(survey))
		answer, err = send(r)
		return err
	})
	return answer, err
}

const rackGuide = "docs/guides/installing-a-rack.md"

func rackScript(r *reader) script {
	// It is there for the doctor's probe. A simulated machine would mistake its offer for Pilotlight's.
	r.StartDHCP("--dhcp-host=52:54:00:a1:9c:*,ignore")
	return script{cues: map[string]func(){"Power the three machines on": func() {
		for n := 1; n <= 3; n++ {
			r.powerOn(n, n == 3)
		}
	}}}
}

func sheetScript(r *reader) script {
	compute := func(n int, mac string, more ...string) {
		r.simulate(n, mac, false, append(more, "maker Example", "model Example C100", fmt.Sprint("serial EXC410", n),
			disk("sda", "sata", 480, 10*n+1), disk("nvme0n1", "nvme", 3840, 10*n+2), disk("nvme1n1", "nvme", 3840, 10*n+3))...)
	}
	return script{cues: map[string]func(){
		"Power the machines on": func() {
			compute(1, "52:54:00:a1:9d:01")
			compute(2, "52:54:00:a1:9d:02")
			compute(3, "52:54:00:a1:9d:03", disk("sdb", "sata", 480, 34))
		},
		"Power the new machines on": func() { compute(4, "52:54:00:a1:9e:01") },
	}}
}

// noMachines is for a page whose machines are not booted, so that a wait can only time out.
func noMachines(r *reader) script {
	r.given("export PILOTLIGHT_TIMEOUT=0")
	return script{}
}

const serveSite, stateFolder = "pilotlight serve --data-path site", "/var/lib/pilotlight-server"

// setUps prepare what each page takes for granted. A page that has none is followed with noMachines.
var setUps = map[string]func(*reader) script{
	"README.md": func(*reader) script {
		return script{swaps: []string{"make run", "pilotlight serve --data-path examples/hello --dashboard-link"}}
	},
	"docs/api.md": func(r *reader) script {
		r.given("cp -r examples/flatcar-install site", serveSite,
			"export PILOTLIGHT_TOKEN=$(cat "+stateFolder+"/admin.token)")
		return script{swaps: []string{"hold=600", "hold=0"}}
	},
	"docs/operations.md": func(r *reader) script {
		r.given("mkdir site", serveSite)
		return script{}
	},
	"docs/high-availability.md": func(r *reader) script {
		r.given("mkdir site", serveSite, "pilotlight backup backup.tar.gz")
		r.stopServing()
		r.given("rm -r " + stateFolder)
		etcd := r.StartEtcd(1)[0].URL
		return script{swaps: []string{
			"/etc/pilotlight", "examples/cluster",
			"https://10.0.0.11:2379,https://10.0.0.12:2379,https://10.0.0.13:2379 --etcd-ca-file etcd-ca.crt", etcd,
			"URLS", etcd + " --etcd-prefix /restored",
		}}
	},
	firstVMGuide: func(r *reader) script {
		r.given("mkdir assets", "cp "+r.Release(flatcar.name)+"/*_pxe* assets/")
		return script{}
	},
	rackGuide:                           rackScript,
	"docs/guides/from-a-sheet.md":       sheetScript,
	"docs/guides/powering-a-rack.md":    powerScript,
	"docs/guides/booting-from-media.md": mediaScript,
	"docs/guides/pinning-tpms.md":       tpmScript,
	"docs/guides/serving-dhcp.md":       dhcpScript,
	"docs/guides/retiring-a-machine.md": retiringScript,
	"docs/guides/moving-the-server.md":  movingScript,
	"docs/guides/terraform.md": func(r *reader) script {
		tofu := tofutest.New(r.t, func(name string, args ...string) *exec.Cmd {
			r.given(`tofu() { ` + name + ` "$@"; }`)
			return r.server.Host.Command(name, args...)
		})
		r.env = append(tofu.Command().Env, r.env...)
		return script{cues: map[string]func(){"Power the two machines on": func() {
			r.powerOn(1, false)
			r.powerOn(2, false)
		}}}
	},
	"docs/guides/replacing-matchbox.md": func(r *reader) script {
		st.Write(r.t, r.home+"/var/lib/matchbox", matchboxFiles)
		r.given("echo 'the old binary' >bin/matchbox")
		return script{swaps: []string{
			"/usr/local/bin/", "bin/",
			"systemctl restart matchbox", "matchbox -address=0.0.0.0:8080",
		}}
	},
	"docs/guides/recovering-a-server.md": func(r *reader) script {
		r.follow(rackGuide, rackScript(r))
		lose := func(path string) func() {
			return func() {
				r.stopServing()
				r.given("rm -r " + path)
			}
		}
		return script{cues: map[string]func(){
			"Suppose that the server's disk has failed":     lose(stateFolder),
			"Suppose that someone has deleted the database": func() { r.given("rm " + stateFolder + "/pilotlight.db") },
			"Suppose that `ca.key` is gone":                 lose(stateFolder + "/ca.key"),
			"Suppose that the state folder is lost":         lose(stateFolder),
			"Stop the server":                               r.stopServing,
		}}
	},
}

// matchboxFiles has a group and a profile as Matchbox's API writes them, and a group with a typo.
var matchboxFiles = st.Files{
	"groups/node1.json": "{\n\t\"id\": \"node1\",\n\t\"profile\": \"worker\",\n" +
		"\t\"selector\": {\n\t\t\"mac\": \"52:54:00:a1:9c:21\"\n\t}\n}",
	"groups/node2.json": `{"id": "node2", "profile": "worker", "selectors": {"mac": "52:54:00:a1:9c:22"}}`,
	"profiles/worker.json": "{\n\t\"id\": \"worker\",\n\t\"ignition_id\": \"worker.ign\",\n" +
		"\t\"boot\": {\n\t\t\"kernel\": \"/assets/vmlinuz\",\n\t\t\"initrd\": [\n\t\t\t\"/assets/initrd.img\"\n\t\t]\n\t}\n}",
	"ignition/worker.ign": `{"ignition": {"version": "3.3.0"}}`,
	"assets/vmlinuz":      "a stand-in",
	"assets/initrd.img":   "a stand-in",
}

// With -v, this prints what each command printed, which is where the guides' output comes from.
const firstVMGuide = "docs/guides/first-vm.md"

func TestTheManualsCommandsRun(t *testing.T) {
	t.Parallel()
	all := pages(t, "*.md", "docs/*.md", "docs/guides/*.md", "examples/*/*.md")
	for page := range setUps {
		if !slices.Contains(all, page) {
			t.Errorf("%s has a set-up, but is gone", page)
		}
	}
	for _, page := range all {
		if testing.Short() && page == firstVMGuide { // an emulated VM would starve the containers beside it
			continue
		}
		// TestKubernetesGuides and TestVMGuides follow these.
		if slices.Contains([]string{kubernetesGuide, certificateGuide, releaseGuide, mainboardGuide}, page) {
			continue
		}
		setUp := setUps[page]
		if setUp == nil {
			if code(t, page, "sh") == nil && code(t, page, "console") == nil {
				continue
			}
			setUp = noMachines
		}
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			r := newReader(t)
			r.follow(page, setUp(r))
			r.stopServing()
		})
	}
}

func TestTheManualsOutputIsComparedByWholeLines(t *testing.T) {
	const output = "NAME   STAGE    SEEN\nnode1  ready    3s ago\nnode2  booting  1m2s ago\n"
	for shown, matches := range map[string]bool{
		"node1 ready 10s ago":                  true,
		"NAME ...\n...\nnode2  booting ...":    true,
		"node1  ready":                         false,
		"node1  booting  3s ago":               false,
		"node2 booting ...\nnode1 ready ...\n": false,
	} {
		if err := compare(shown, output); (err == nil) != matches {
			t.Errorf("for %q: %v", shown, err)
		}
	}
}

func TestTerraformInstallsToDisk(t *testing.T) {
	t.Parallel()
	s := startSite(t, lab.ServerConfig{})
	p := tofutest.New(t, s.server.Command)
	for _, file := range pages(t, "examples/terraform-install/*.tf", "examples/terraform-install/*.yaml") {
		p.Write(filepath.Base(file), st.Read(t, lab.Path(t, file)))
	}
	s.pinStandIns(filepath.Join(p.Dir, "images.yaml"))
	machine := rackMAC(1)
	p.Write("terraform.tfvars", fmt.Sprintf("machines = {node1 = {mac = %q, disk = %s}}\nssh_keys = [%q]\ntoken = %q\n",
		machine, `{rotational = false, transport = "sata"}`, "ssh-ed25519 AAAA", st.Secret))
	expectServed := func(route string, words ...string) {
		t.Helper()
		s.eventually(route, func() error {
			body := s.server.Run("curl", "--silent", lab.BootURL+route+"mac="+machine).Stdout
			if strings.Contains(body, st.Secret) {
				t.Fatalf("%s serves the secret", route)
			}
			return mentions(body, words...)
		})
	}
	p.Must("init")
	apply := s.Start(p.Command("apply"))
	expectServed("/ipxe?", "flatcar_production_pxe.vmlinuz")
	expectServed("/installer.ign?", "pilotlight-install.service")
	expectServed("/ignition?", "ssh-ed25519 AAAA", "%2Fsealed%2F")
	s.check(mentions(s.server.MustCLI("explain", machine), "{rotational: false, transport: sata}"))
	s.expectStage(lifecycle.Booting, machine)

	s.powerOn(1, false)
	s.check(apply.Wait().Err())
	s.expectStage(lifecycle.Ready, machine)
	expectServed("/ipxe?", "boots from its disk")
	expectServed("/ignition?", "installed already")
	p.ExpectPlan()
	if strings.Contains(p.Read("terraform.tfstate"), st.Secret) {
		t.Error("the state has the secret")
	}

	t.Log("a destroy and a new apply keep the disk, and only a reprovision brings the installer back")
	p.Must("destroy")
	p.Must("apply")
	expectServed("/ipxe?", "boots from its disk")
	p.Must("apply", "-var", `reprovision={node1="new disk"}`, "-target", "pilotlight_reprovision.machine")
	expectServed("/ipxe?", "flatcar_production_pxe.vmlinuz")
}

func TestTheManualsDefinitionsLoad(t *testing.T) {
	t.Parallel()
	written := code(t, "docs/definitions.md", "yaml")
	names := []string{"groups/node1", "profiles/controller", "profiles/cached", "bundles/pki", "bootstraps/control-plane", "bmcs/node1", "subnets/rack"}
	if len(written) != len(names) {
		t.Fatalf("the page has %d definitions", len(written))
	}
	all := st.Files{"ignition/controller.yaml": "{variant: flatcar, version: 1.0.0}", "bundles/node1-certs.yaml": "script: 'true'", "bundles/pki/ca.crt": "a stand-in"}
	for i, name := range names {
		all[name+".yaml"] = strings.NewReplacer(`256: "…"`, "256: "+strings.Repeat("a", 64), `512: "…"`, "512: "+strings.Repeat("a", 128)).Replace(written[i])
	}
	s := st.Start(t, all)
	st.Contains(t, s.Get("/ignition?mac=52:54:00:a1:9c:ae").Body, "%2Fsealed%2F")
}

func TestTheManualsTerraformIsValid(t *testing.T) {
	t.Parallel()
	p := tofutest.New(t, exec.Command)
	for _, page := range pages(t, "docs/provider/resources/*.md", "docs/provider/data-sources/*.md", "docs/provider/ephemeral-resources/*.md", "docs/provider/index.md") {
		examples := code(t, page, "terraform")
		if examples == nil {
			t.Errorf("%s has no example", page)
		}
		p.Write(strings.ReplaceAll(page, "/", "-")+".tf", strings.Join(examples, "\n"))
	}
	p.Write("controller.yaml", "{variant: flatcar, version: 1.0.0}")
	p.Write("rest.tf", "variable certificates {}\nvariable kubeconfig {}\nvariable files {}\nresource terraform_data build {}\nresource pilotlight_group machine {\nfor_each = {}\nname = each.key\nprofile = \"node\"\n}\n")
	p.Must("init")
	st.Contains(t, p.Must("validate"), "is valid")
}
