//go:build linux && e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
	"github.com/pilotlight-boot/pilotlight/internal/testing/tofutest"
)

// blocks returns a page's code in one language.
func blocks(t *testing.T, page, language string) (found []string) {
	for _, match := range regexp.MustCompile("(?ms)^ *```"+language+"\n(.*?)^ *```").FindAllStringSubmatch(st.Read(t, lab.Path(t, page)), -1) {
		found = append(found, match[1])
	}
	return found
}

// elsewhere are the lines that need a system of their own. TestTheDebServesUnderSystemd, the
// Terraform tests and CI itself do what they do.
var elsewhere = regexp.MustCompile(`^(sudo )?(make (test|install)|apt |sudoedit|systemctl|cp -r my-|cd examples/terraform)`)

// declaration matches a function or a variable. Each line gets a shell of its own, so the later ones repeat it.
var declaration = regexp.MustCompile(`^(\w+\(\) \{|(export )?\w+=)`)

// reader follows a page on a host of the lab, in a folder that stands for its whole disk.
type reader struct {
	*site
	home    string
	serving *lab.Job
	rewrite *strings.Replacer
}

func newReader(t *testing.T) *reader {
	l, home := lab.New(t), t.TempDir()
	r := &reader{site: &site{l, t, l.NewServer(lab.ServerConfig{})}, home: home}
	l.StartDHCP()
	r.check(os.CopyFS(home+"/examples", os.DirFS(lab.Path(t, "examples"))))
	r.check(os.CopyFS(home+"/var/lib/matchbox", os.DirFS(lab.Path(t, "examples/flatcar-install"))))
	r.check(os.CopyFS(home+"/etc/pilotlight", os.DirFS(lab.Path(t, "examples/cluster"))))
	for name := range strings.FieldsSeq("vmlinuz initrd.img flatcar_production_pxe.vmlinuz flatcar_production_pxe_image.cpio.gz") {
		st.Write(t, home+"/srv/assets", st.Files{name: "a stand-in"})
	}
	r.check(os.Mkdir(home+"/bin", 0o755))
	r.check(os.Symlink(r.server.Binary, home+"/bin/pilotlight"))
	etcd := l.StartEtcd(1)[0].URL
	r.rewrite = strings.NewReplacer("sudo ", "", "make run", "pilotlight serve --data-path examples/hello --dashboard-link",
		"/var/lib/pilotlight-server", home+"/state", " /srv/", " "+home+"/srv/", " /etc/", " "+home+"/etc/", " /var/", " "+home+"/var/", "hold=600", "hold=0",
		"https://10.0.0.11:2379,https://10.0.0.12:2379,https://10.0.0.13:2379 --etcd-ca-file etcd-ca.crt", etcd, "URLS", etcd+" --etcd-prefix /restored")
	return r
}

func (r *reader) command(line string) *exec.Cmd {
	cmd := r.server.Host.Command("bash", "-euc", line)
	cmd.Dir = r.home
	cmd.Env = append(cmd.Env, "PATH="+r.home+"/bin:"+os.Getenv("PATH"), "PILOTLIGHT_STATE_PATH="+r.home+"/state", "PILOTLIGHT_LOADER_PATH="+r.Loaders(), "PILOTLIGHT_TIMEOUT=0")
	return cmd
}

// serve takes the place of the server before it, as Ctrl-C and a new command would.
func (r *reader) serve(line string) {
	r.stopServing()
	r.check(os.RemoveAll(r.home + "/state"))
	r.serving = r.Start(r.command("exec " + line))
	r.eventually(line, func() error { return r.Start(r.command("pilotlight status")).Wait().Err() })
}

func (r *reader) stopServing() {
	if r.serving != nil {
		r.serving.Signal(os.Interrupt)
		r.check(r.serving.Wait().Err())
		r.serving = nil
	}
}

// follow runs a page's commands, after those that it takes for granted.
func (r *reader) follow(page string, granted ...string) {
	for _, file := range blocks(r.t, page, "yaml") {
		if name, named := strings.CutPrefix(file[:strings.Index(file, "\n")], "# site/"); named {
			st.Write(r.t, r.home+"/site", st.Files{name: file})
		}
	}
	declarations := ""
	for line := range strings.Lines(strings.ReplaceAll(strings.Join(append(granted, blocks(r.t, page, "sh")...), "\n"), "\\\n", "")) {
		line = strings.TrimSpace(line)
		switch run := r.rewrite.Replace(line); {
		case line == "" || elsewhere.MatchString(line):
		case strings.HasPrefix(run, "pilotlight serve"):
			r.serve(run)
		case declaration.MatchString(line):
			declarations += run + "\n"
		default:
			if strings.Contains(run, " doctor ") {
				r.stopServing()
			}
			result := r.Start(r.command(declarations + run)).Wait()
			// No machine boots here, so a wait can only time out.
			if result.Status != 0 && !strings.Contains(result.Stderr, "timed out after 0s") || strings.Contains(result.Stdout, `"detail"`) {
				r.t.Errorf("%s: %s", line, result)
			}
		}
	}
}

func TestTheManualsCommandsRun(t *testing.T) {
	t.Parallel()
	const serving, token = "pilotlight serve --data-path site", "export PILOTLIGHT_TOKEN=$(cat state/admin.token)"
	granted := map[string][]string{
		"docs/api.md":               {"mkdir site && cp -r examples/flatcar-install/* site", serving, token},
		"docs/operations.md":        {"mkdir site", serving},
		"docs/high-availability.md": {"mkdir site", serving, "pilotlight backup backup.tar.gz"},
	}
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*/*.md"} {
		pages, _ := filepath.Glob(filepath.Join(lab.Path(t, "."), pattern))
		for _, page := range pages {
			if page, _ = filepath.Rel(lab.Path(t, "."), page); blocks(t, page, "sh") != nil {
				t.Run(page, func(t *testing.T) {
					r := newReader(t)
					r.follow(page, granted[page]...)
					r.stopServing()
				})
			}
		}
	}
}

func TestTheManualsDefinitionsLoad(t *testing.T) {
	t.Parallel()
	written := blocks(t, "docs/definitions.md", "yaml")
	names := []string{"groups/node1", "profiles/controller", "profiles/cached", "bundles/pki", "bootstraps/control-plane"}
	if len(written) != len(names) {
		t.Fatalf("the page has %d definitions", len(written))
	}
	all := st.Files{"ignition/controller.yaml": "{variant: flatcar, version: 1.0.0}", "bundles/node1-certs.yaml": "script: 'true'", "bundles/pki/ca.crt": "a stand-in"}
	for i, name := range names {
		all[name+".yaml"] = strings.NewReplacer(`256: "…"`, "256: "+strings.Repeat("a", 64), `512: "…"`, "512: "+strings.Repeat("a", 128)).Replace(written[i])
	}
	s := st.Start(t, all)
	st.Contains(t, s.Get("/ignition?mac=52:54:00:a1:9c:ae").Body, "/sealed/")
}

func TestTheManualsTerraformIsValid(t *testing.T) {
	t.Parallel()
	p := tofutest.New(t, exec.Command)
	pages, _ := filepath.Glob(filepath.Join(lab.Path(t, "docs/provider"), "[rd]*/*.md"))
	for _, page := range append(pages, lab.Path(t, "docs/provider/index.md")) {
		page, _ = filepath.Rel(lab.Path(t, "."), page)
		p.Write(strings.ReplaceAll(page, "/", "-")+".tf", strings.Join(blocks(t, page, "terraform"), "\n"))
	}
	p.Write("controller.yaml", "{variant: flatcar, version: 1.0.0}")
	p.Write("rest.tf", "variable certificates {}\nvariable kubeconfig {}\nvariable files {}\nresource terraform_data build {}\nresource pilotlight_group machine {\nfor_each = {}\nname = each.key\nprofile = \"node\"\n}\n")
	p.Must("init")
	st.Contains(t, p.Must("validate"), "is valid")
}
