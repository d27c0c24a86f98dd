package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"cordon/internal/apparmor"
	"cordon/internal/testenv/fixture"
)

func unzip(t *testing.T, data []byte) []byte {
	t.Helper()
	r, err := gzip.NewReader(bytes.NewReader(data))
	fixture.Must(t, err)
	data, err = io.ReadAll(r)
	fixture.Must(t, err)
	return data
}

// unpackDeb returns what each file of both archives holds or leads to.
func unpackDeb(t *testing.T, deb []byte, when time.Time) map[string]string {
	files := map[string]string{}
	rest := bytes.TrimPrefix(deb, []byte("!<arch>\n"))
	for _, member := range []string{"debian-binary", "control.tar.gz", "data.tar.gz"} {
		size, err := strconv.Atoi(strings.TrimSpace(string(rest[48:58])))
		if fixture.Must(t, err); !bytes.HasPrefix(rest, []byte(member+" ")) {
			t.Fatalf("found %q in place of %s", rest[:16], member)
		}
		body := rest[60:][:size]
		if rest = rest[60+size+size%2:]; member == "debian-binary" {
			continue
		}
		for r := tar.NewReader(bytes.NewReader(unzip(t, body))); ; {
			h, err := r.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			if fixture.Must(t, err); h.Uid != 0 || !h.ModTime.Equal(when) || h.Linkname == "" && h.Mode&0o7022 != 0 {
				t.Errorf("%s has uid %d, time %v and mode %o", h.Name, h.Uid, h.ModTime, h.Mode)
			}
			data, err := io.ReadAll(r)
			fixture.Must(t, err)
			files[h.Name] = string(data) + h.Linkname
		}
	}
	return files
}

func TestDebianPackage(t *testing.T) {
	t.Chdir("..")
	e := edition{"1.2.0-rc.1", time.Unix(1e9, 0).UTC()}
	build := func() []byte {
		shared, err := e.shared()
		fixture.Must(t, err)
		deb, err := e.debian("arm64", tree{"cordon": {data: []byte("odd"), mode: 0o755}}, shared)
		fixture.Must(t, err)
		return deb
	}
	deb := build()
	if !bytes.Equal(deb, build()) {
		t.Error("two builds differ")
	}
	files := unpackDeb(t, deb, e.time)
	for name, want := range map[string]string{
		"./control": "Version: 1.2.0~rc.1\nArchitecture: arm64\n", "./md5sums": "  usr/libexec/cordon/cordon\n",
		"./usr/bin/cordon": "../libexec/cordon/cordon", "./usr/libexec/cordon/cordon": "odd",
		"./usr/share/cordon/apparmor/cordon":                apparmor.Profile("/usr/libexec/cordon"),
		"./usr/share/bash-completion/completions/cordon":    "__start_cordon",
		"./usr/share/zsh/vendor-completions/_cordon":        "#compdef cordon",
		"./usr/share/fish/vendor_completions.d/cordon.fish": "complete -c cordon",
		"./usr/share/doc/cordon/docs/administration.md":     "# Administration",
	} {
		if !strings.Contains(files[name], want) {
			t.Errorf("%s lacks %q", name, want)
		}
	}
	for page, want := range map[string]string{
		"cordon": "Sep 2001", "cordon-run": "--timeout", "cordon-image-import": "--system", "cordon-completion-bash": "<(cordon completion bash)",
	} {
		if text := unzip(t, []byte(files["./usr/share/man/man1/"+page+".1.gz"])); !bytes.Contains(text, []byte(want)) {
			t.Errorf("the page %s lacks %q:\n%s", page, want, text)
		}
	}
}

func TestBadRequestsBuildNothing(t *testing.T) {
	out := filepath.Join(t.TempDir(), "dist")
	t.Setenv("SOURCE_DATE_EPOCH", "yesterday")
	for want, err := range map[string]error{
		"not a version": run(out, "1.2", []string{"linux/amd64"}), "choose among": run(out, "1.2.0", []string{"plan9/386"}),
		"SOURCE_DATE_EPOCH": run(out, "1.2.0", []string{"linux/amd64"}),
	} {
		if _, statErr := os.Stat(out); err == nil || !strings.Contains(err.Error(), want) || statErr == nil {
			t.Errorf("got %v, want %q and no directory", err, want)
		}
	}
}

// The scripts run below a temporary DPKG_ROOT, with a parser that logs what it is asked and answers as the case says.
func TestScriptsSuitEveryAppArmor(t *testing.T) {
	for name, c := range map[string]struct {
		parser, existing string
		disabled         bool
		want, calls      string // in the installed file; in the parser's log
	}{
		"absent":          {},
		"older":           {parser: "exit 1", calls: "--skip-kernel-load\n"},
		"current":         {parser: "exit 0", want: "the profile", calls: "--skip-kernel-load\n--replace\n--remove\n"},
		"turned off":      {parser: "exit 0", disabled: true, want: "the profile", calls: "--skip-kernel-load\n"},
		"refuses to load": {parser: `[ "$1" = --skip-kernel-load ]`, want: "the profile", calls: "--skip-kernel-load\n--replace\n--remove\n"},
		"locally written": {parser: "exit 0", existing: "mine", want: "mine"},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			write := func(name, text string) {
				fixture.Must(t, os.MkdirAll(filepath.Dir(root+name), 0o755))
				fixture.Must(t, os.WriteFile(root+name, []byte(text), 0o755))
			}
			read := func(name string) string {
				data, _ := os.ReadFile(root + name)
				return string(data)
			}
			script := func(name, action string) {
				cmd := exec.Command("sh", "debian/"+name, action)
				cmd.Env = []string{"DPKG_ROOT=" + root, "PATH=" + root + "/bin"}
				if out, err := cmd.CombinedOutput(); err != nil {
					t.Fatalf("%s: %v\n%s", name, err, out)
				}
			}
			const target = "/etc/apparmor.d/cordon"
			write("/usr/share/cordon/apparmor/cordon", "the profile\n")
			write("/etc/apparmor.d/other", "")
			fixture.Must(t, os.Mkdir(root+"/bin", 0o755))
			for _, tool := range []string{"cat", "grep", "mv", "rm"} {
				path, err := exec.LookPath(tool)
				fixture.Must(t, errors.Join(err, os.Symlink(path, root+"/bin/"+tool)))
			}
			if c.parser != "" {
				write("/bin/apparmor_parser", "#!/bin/sh\necho \"$1\" >> \"$DPKG_ROOT/calls\"\n"+c.parser+"\n")
			}
			if !c.disabled {
				write("/sys/kernel/security/apparmor/profiles", "")
			}
			if c.existing != "" {
				write(target, c.existing)
			}
			script("postinst", "configure")
			script("postrm", "upgrade")
			if got := read(target); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
				t.Errorf("installed %q, want %q", got, c.want)
			}
			script("postrm", "remove")
			if left, calls := read(target), read("/calls"); left != c.existing || calls != c.calls {
				t.Errorf("left %q, after the calls %q", left, calls)
			}
		})
	}
}
