package fetch

import (
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"cordon/internal/egress"
	"cordon/policy"
)

// lab is a workspace, and a server on loopback with the registries /empty and /full.
type lab struct {
	*testing.T
	dir, host, network string
	options            Options

	mu       sync.Mutex
	files    map[string]string
	status   []int // for the next requests
	asked    []string
	password string           // that every request needs, if set
	front    http.HandlerFunc // answers in place of the registries
}

func newLab(t *testing.T) *lab {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	l := &lab{T: t, dir: dir, files: map[string]string{}}
	l.must(err)
	t.Setenv("npm_config_cache", dir+"/none")
	t.Setenv("HOME", dir)
	t.Setenv("NETRC", "")
	t.Setenv("GOMODCACHE", dir+"/none")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.asked = append(l.asked, r.URL.Path)
		content, ok := l.files[strings.TrimPrefix(r.URL.Path, "/full/")]
		switch user, password, _ := r.BasicAuth(); {
		case l.password != "" && (user != "me" || password != l.password):
			w.WriteHeader(http.StatusUnauthorized)
		case l.front != nil:
			l.front(w, r)
		case len(l.status) > 0:
			w.WriteHeader(l.status[0])
			l.status = l.status[1:]
		case !ok:
			http.NotFound(w, r)
		case content == "huge":
			w.Header().Set("Content-Length", fmt.Sprint(int64(maxFile+1)))
		default:
			fmt.Fprint(w, content)
		}
	}))
	t.Cleanup(server.Close)
	l.host = server.Listener.Addr().String()
	for _, kind := range []string{"go", "npm", "python"} {
		l.network += fmt.Sprintf("%s_registries = ['%[2]s/empty', '%[2]s/full']\n", kind, server.URL)
	}
	return l
}

func (l *lab) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *lab) write(name, content string) {
	l.must(os.MkdirAll(filepath.Dir(filepath.Join(l.dir, name)), 0o755))
	l.must(os.WriteFile(filepath.Join(l.dir, name), []byte(content), 0o644))
}

// run fetches for one lockfile, and checks that its result, as %+v prints it with the notices, has each of the parts.
func (l *lab) run(name, content string, parts ...string) {
	l.Helper()
	l.write("p/"+name, content)
	l.write("config.toml", "[network]\n"+l.network)
	load := func() (*policy.Policy, error) { return policy.Load(policy.Sources{UserFile: l.dir + "/config.toml"}) }
	p, err := load()
	l.must(err)
	o := l.options
	o.Transport, err = egress.New(egress.Options{Policy: p, Reload: load, Resolve: func(_ context.Context, host string) ([]netip.Addr, error) {
		l.Errorf("looked up %s", host) // the lab's own server needs no lookup, and nothing else can be reached without one
		return nil, errors.ErrUnsupported
	}})
	l.must(err)
	defer o.Transport.Close()
	o.Root, o.Dir, o.Cache, o.Store, o.Policy = l.dir+"/p", l.dir+"/p", l.dir+"/cache", l.dir+"/store", p
	o.Progress = func(string, int64, int64) {}
	var notices []string
	o.Notify = func(notice string) { notices = append(notices, notice) }
	results, err := Run(l.Context(), o)
	l.must(err)
	got := fmt.Sprintf("%+v %q", results, notices)
	if strings.Contains(got, "hunter2") || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(got, part) }) {
		l.Errorf("%.200q\ngave %s\nwant %q", content, got, parts)
	}
}

func (l *lab) kept() (names []string) {
	files, _ := filepath.Glob(l.dir + "/cache/python/*/*")
	for _, file := range files {
		names = append(names, filepath.Base(file))
	}
	slices.Sort(names)
	return names
}

// publish lists files for the project a-b, each with its name as its content, and returns their --hash options.
func (l *lab) publish(names ...string) (options string) {
	for _, name := range names {
		sum := sha256.Sum256([]byte(name))
		l.files["files/"+name] = name
		l.files["a-b/"] += fmt.Sprintf(`<a href="../files/%s#sha256=%x">x</a>`, name, sum)
		options += fmt.Sprintf(" --hash=sha256:%x", sum)
	}
	return options
}

func npmLock(key, fields string) string {
	sum := sha512.Sum512([]byte("tarball"))
	return fmt.Sprintf(`{"packages": {"": {}, %q: {"version": "1.0.0", "resolved": "https://registry.invalid/x.tgz", "integrity": "sha512-%s"%s}}}`,
		key, base64.StdEncoding.EncodeToString(sum[:]), fields)
}

func TestNPM(t *testing.T) {
	const name, key, tarball = "package-lock.json", "node_modules/a", "a/-/a-1.0.0.tgz"
	l := newLab(t)
	l.run(name, npmLock(key, `, "optional": true, "os": ["darwin"]`), "Foreign:1")
	l.run(name, npmLock(key, `, "optional": true, "os": "!linux"`), "Foreign:1")
	l.run(name, npmLock(key, `, "resolved": "git+ssh://hunter2@host.invalid/a"`), "comes from Git")
	l.run(name, npmLock(key, `, "integrity": "sha1-AAAA"`), "no SHA-512")
	l.run(name, npmLock(key, `, "name": "../../admin"`), "no registry's name")
	l.run(name, npmLock(key, `, "version": "1/../x?y"`), "no registry's name")
	l.run(name, `{"dependencies": {}}`, "version 1")
	l.run(name, "<<<<<<< HEAD", "not a lockfile")
	if len(l.asked) > 0 {
		t.Errorf("asked for %q", l.asked)
	}
	l.run(name, npmLock(key, ""), "a@1.0.0: it is not at", "network.npm_registries")
	for content, want := range map[string]string{"altered": "does not give", "huge": "over the limit"} {
		l.files[tarball] = content
		l.run(name, npmLock(key, ""), want, "Fetched:0")
	}
	l.files[tarball], l.status = "tarball", []int{401}
	l.run(name, npmLock(key, ""), "401", "needs a login")
	l.status = []int{503}
	l.run(name, "\ufeff"+npmLock("node_modules/b/node_modules/alias", `, "name": "a"`), "Fetched:1", "Failed:[]")
	l.run(name, npmLock(key, ""), "Cached:1")
}

func TestARefusalIsToldOnce(t *testing.T) {
	l := newLab(t)
	var sums string
	for i := range 30 {
		sums += fmt.Sprintf("example.test/m%d v1.0.0/go.mod h1:AAAA\n", i)
	}
	l.network += "mode = 'allowlist'\n"
	l.run("go.sum", sums, "Failed:[30 not fetched: refused", "allowed_origins")
	l.network = "go_registries = []"
	l.run("go.sum", sums, "no registry in network.go_registries")
	for _, line := range []string{"<<<<<<< HEAD", "example.test/../x v1.0.0 h1:A", "example.test/x master h1:A"} {
		l.run("go.sum", sums+line, "line 31 is malformed")
	}
	if len(l.asked) > 0 {
		t.Errorf("asked for %q", l.asked)
	}
}

func TestRequirementsAsPeopleWriteThem(t *testing.T) {
	l := newLab(t)
	hash := l.publish("a_b-1.0-py3-none-any.whl")
	l.write("p/more/base.txt", "-r ../requirements.txt\na-b==1.0"+hash)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("a-b==1.0" + hash + "\r\n")
	l.must(err)
	for _, content := range []string{
		"a-b==1.0" + hash, wide, "\ufeffa-b==1.0 \\\r\n   " + hash + "\r\n    # via app\r\n",
		"# head \\\n\n  A_B[x, y] == 1.0 ; python_version >= '3' \\\n" + hash + " # why\n-e .\n",
		"--extra-index-url https://me:hunter2@registry.invalid\na.b===1.0" + strings.Replace(hash, "=", " ", 1),
		"-r more/base.txt", "--requirement=more/base.txt",
	} {
		l.must(os.RemoveAll(l.dir + "/cache"))
		l.run("requirements.txt", content, "Fetched:1 Cached:0 Foreign:0 Skipped:[] Failed:[]")
	}
	for content, want := range map[string]string{
		"a-b==1.0 --hash=md5:00": "no SHA-256 hash",
		"\na-b==1.*" + hash:      "requirements.txt:2: it is not",
		"a-b==1.0 \\ \n" + hash:  "belongs to no requirement",
		"-r ../config.toml":      "in the workspace",
		"-r gone.txt":            "does not exist",
		"a-b @ https://me:hunter2@registry.invalid/a.whl" + hash: "not NAME==VERSION",
		"a-b==1.0 --hash=sha256:" + strings.Repeat("0", 64):      "does not give",
	} {
		l.run("requirements.txt", content, want)
	}
}

func TestOnlyUsableWheelsAreFetched(t *testing.T) {
	l := newLab(t)
	machine := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]
	wheel := func(tags string) string { return "a_b-1.0-" + strings.ReplaceAll(tags, "CPU", machine) + ".whl" }
	old, current, source := wheel("cp311-cp311-manylinux2014_CPU"), wheel("cp312-cp312-manylinux_2_17_CPU.manylinux2014_CPU"), "a_b-1.0.tar.gz"
	stable, musl, threaded := wheel("cp314-abi3-manylinux2014_CPU"), wheel("cp312-cp312-musllinux_1_2_CPU"), wheel("cp313-cp313t-manylinux2014_CPU")
	windows := l.publish(wheel("cp312-cp312-win_amd64"), wheel("cp312-cp312-macosx_11_0_CPU"), wheel("cp312-cp312-manylinux2014_s390x"))
	line := "a-b==1.0" + l.publish(old, current, source, stable, musl, threaded) + windows
	l.run("requirements.txt", "a-b==1.0"+windows, "Foreign:1")
	expect := func(want ...string) {
		t.Helper()
		l.must(os.RemoveAll(l.dir + "/cache"))
		l.run("requirements.txt", line, "Fetched:1")
		if slices.Sort(want); !slices.Equal(l.kept(), want) {
			t.Errorf("fetched %q, want %q", l.kept(), want)
		}
	}
	expect(old, current, stable)
	l.write("p/.python-version", "3.11.4\n")
	expect(old)
	l.write("p/.venv/pyvenv.cfg", "home = /usr/bin\nversion_info = 3.12.1\n")
	expect(current)
	l.asked = nil
	if l.run("requirements.txt", line, "Cached:1"); len(l.asked) > 0 {
		t.Errorf("asked for %q again", l.asked)
	}
	l.options.Python = "3.13"
	expect(source)
	l.options.Python = "3.15"
	expect(stable)
	l.options.EveryWheel = true
	expect(old, current, source, stable, musl, threaded)
}

func TestUVLock(t *testing.T) {
	const file = "a_b-1.0-py3-none-any.whl"
	l := newLab(t)
	lock := fmt.Sprintf(`version = 1
[[package]]
name = "app"
source = { editable = "." }
[[package]]
name = "cloned"
source = { git = "https://host.invalid/x" }
[[package]]
name = "a-b"
version = "1.0"
source = { registry = "https://registry.invalid/simple" }
wheels = [{ url = "https://registry.invalid/x.whl", hash = %q }]
`, strings.TrimPrefix(l.publish(file), " --hash="))
	l.files["files/"+file] = "altered"
	if l.run("uv.lock", lock, "does not give"); len(l.kept()) > 0 {
		t.Errorf("kept %q", l.kept())
	}
	l.files["files/"+file], l.files["a-b/"] = file, `<A HREF="/full/files/`+file+`">an index that states no hashes</A>`
	l.run("uv.lock", lock, "Fetched:1", "Skipped:[cloned:", "Failed:[]")
	l.run("uv.lock", "version = 2", "upgrade Cordon")
	l.run("uv.lock", "a = "+strings.Repeat(`["]",`, 1e5), "nests deeper")
}

// The registries are the public ones here. Mode local-only refuses them before any lookup, which shows what would be asked.
func TestPrivateNamesStayFromPublicRegistries(t *testing.T) {
	const withheld, asked = "not told its name", "local-only"
	hash := "sha256:" + strings.Repeat("a", 64)
	uv := func(index string) string {
		return fmt.Sprintf("version = 1\n[[package]]\nname = 'a'\nversion = '1'\nsource = {registry = %q}\nsdist = {hash = %q}\n", index, hash)
	}
	public, err := policy.Load(policy.Sources{})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ name, content, want string }{
		{"go.sum", "corp.test/a v1.0.0/go.mod h1:AAAA\n", withheld},
		{"go.sum", "open.test/a v1.0.0/go.mod h1:AAAA\n", asked},
		{"package-lock.json", npmLock("node_modules/a", ""), withheld},
		{"package-lock.json", npmLock("node_modules/@corp/a", `, "resolved": ""`), withheld},
		{"package-lock.json", npmLock("node_modules/@open/a", `, "resolved": ""`), asked},
		{"package-lock.json", npmLock("node_modules/a", `, "resolved": "`+policy.PublicNPMRegistry+`/a.tgz"`), asked},
		{"uv.lock", uv("https://corp.test/simple"), withheld},
		{"uv.lock", uv(public.Registries.Python[0]), asked},
		{"requirements.txt", "a==1 --hash=" + hash + "\n-i https://me:hunter2@corp.test/simple\n", withheld},
		{"requirements.txt", "a==1 --hash=" + hash, asked},
	} {
		l := newLab(t)
		for name, value := range map[string]string{"HOME": l.dir, "GOENV": "off", "GOPROXY": "", "GONOPROXY": "", "GOPRIVATE": "corp.test"} {
			t.Setenv(name, value)
		}
		l.network = "mode = 'local-only'\n"
		l.write("p/.npmrc", "@corp:registry = https://corp.test/\n")
		l.run(c.name, c.content, c.want)
	}
}

func TestHiddenFilesAreNotRead(t *testing.T) {
	l := newLab(t)
	l.write("p/secrets/db", "hunter2==1 --hash=sha256:"+strings.Repeat("a", 64))
	l.must(os.Symlink("secrets/db", l.dir+"/p/link"))
	l.options.Hidden = []string{l.dir + "/p/secrets"}
	for _, name := range []string{"secrets/db", "link"} {
		l.run("requirements.txt", "-r "+name+"\n--hash\n", "hidden from steps")
	}
	l.run("requirements.txt", "hunter2\n--hash\n", "requirements.txt:1")
}

func TestAReleaseArrivesWholeOrNotAtAll(t *testing.T) {
	l := newLab(t)
	l.options.Python = "3.12"
	const first, second = "a_b-1-py3-none-any.whl", "a_b-1-cp312-none-any.whl"
	lock := "a-b==1" + l.publish(first, second)
	delete(l.files, "files/"+second)
	l.run("requirements.txt", lock, "Fetched:0")
	l.files["files/"+second] = second
	if l.run("requirements.txt", lock, "Fetched:1"); len(l.kept()) != 2 {
		t.Errorf("kept %q", l.kept())
	}
}

func TestIndexWithoutHashes(t *testing.T) {
	l := newLab(t)
	l.publish("a_b-1-py3-none-any.whl")
	lock := "a-b==1" + l.publish("a_b-1.tar.gz")
	l.files["a-b/"] = `<a href="../files/a_b-1-py3-none-any.whl">x</a><a href="../files/a_b-1.tar.gz">x</a>`
	if l.run("requirements.txt", lock, "Fetched:1", "Failed:[]"); !slices.Equal(l.kept(), []string{"a_b-1.tar.gz"}) {
		t.Errorf("kept %q", l.kept())
	}
}
