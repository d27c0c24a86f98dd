package fetch

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"cordon/policy"
)

const goodLogin = "machine 127.0.0.1 login me password hunter2\n"

// guarded is a lab whose registries want a password, and the requirement for its one package.
func guarded(t *testing.T) (*lab, string) {
	l := newLab(t)
	l.password = "hunter2"
	return l, "a-b==1" + l.publish("a_b-1.tar.gz")
}

func TestLoginFromNetrc(t *testing.T) {
	l, lock := guarded(t)
	const none = "add `machine 127.0.0.1:"
	l.run("requirements.txt", lock, "401", none, l.dir+"/.netrc")
	for netrc, want := range map[string]string{
		goodLogin: "Fetched:1",
		"# work\r\n# mirror\r\nmachine a.test login x password y\r\nmachine 127.0.0.1\r\n\tlogin me\r\n\tpassword hunter2\r\n": "Fetched:1",
		"machine 127.0.0.1 login me password old\nmachine " + l.host + " login me password hunter2":                            "Fetched:1",
		"default login me password hunter2":                                "401 Unauthorized; if it needs a login",
		"machine 127.0.0.1:1 login me password hunter2":                    none,
		"machine localhost login me password hunter2":                      none,
		"machine 127.0.0.1 login me password hunter2-old":                  "correct the entry for " + l.host,
		"machine 127.0.0.1 password hunter2 password hunter2 hunter2\n#\n": ".netrc:1 is malformed",
		"machine": none,
	} {
		l.must(os.RemoveAll(l.dir + "/cache"))
		l.write(".netrc", netrc)
		l.run("requirements.txt", lock, want)
	}
	l.write("elsewhere", goodLogin)
	t.Setenv("NETRC", l.dir+"/elsewhere")
	l.must(os.RemoveAll(l.dir + "/cache"))
	l.status = []int{http.StatusForbidden}
	l.run("requirements.txt", lock, "403", "may read this package")
	l.run("requirements.txt", lock, "Fetched:1")
}

func TestNetrcNeverComesFromTheWorkspace(t *testing.T) {
	l, lock := guarded(t)
	l.write("p/.netrc", goodLogin)
	l.write("outside", goodLogin)
	l.must(os.Symlink("../outside", l.dir+"/p/link"))
	t.Chdir(l.dir + "/p")
	for file, want := range map[string]string{"": "401", ".netrc": "absolute", l.dir + "/p/.netrc": "a step could change", l.dir + "/p/link": "a step could change"} {
		t.Setenv("NETRC", file)
		l.run("requirements.txt", lock, "401", want)
	}
}

func TestLoginStaysAtItsOrigin(t *testing.T) {
	l, lock := guarded(t)
	l.write(".netrc", goodLogin) // it matches the second server's host too
	var closed atomic.Bool
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Errorf("the second origin got a login for %s", r.URL.Path)
		}
		if closed.Load() {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, "a_b-1.tar.gz")
	}))
	defer other.Close()
	l.network += fmt.Sprintf("private_origins = [%q]\n", other.URL)
	page := l.files["a-b/"]
	for _, page := range []string{page, strings.Replace(page, "..", other.URL, 1)} { // by a redirect, and by a link
		l.front = func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/a-b/") {
				fmt.Fprint(w, page)
			} else {
				http.Redirect(w, r, other.URL+"/file", http.StatusFound)
			}
		}
		l.must(os.RemoveAll(l.dir + "/cache"))
		closed.Store(true)
		l.run("requirements.txt", lock, other.URL+" answered 401", "only to the registry's own origin")
		closed.Store(false)
		l.run("requirements.txt", lock, "Fetched:1")
	}
}

func TestLoginIsNeverSentUnencrypted(t *testing.T) {
	l, lock := guarded(t)
	l.write(".netrc", "machine mirror.test login me password hunter2")
	l.network = "python_registries = ['http://mirror.test']\nprivate_origins = ['http://mirror.test']"
	l.run("requirements.txt", lock, "not encrypted") // the lab fails at any lookup
}

func TestAWrongPasswordIsNotTriedForEveryPackage(t *testing.T) {
	l, _ := guarded(t)
	l.write(".netrc", "machine 127.0.0.1 login me password old")
	var sums string
	for i := range 100 {
		sums += fmt.Sprintf("example.test/m%d v1.0.0/go.mod h1:AAAA\n", i)
	}
	l.run("go.sum", sums, "100 not fetched", "correct the entry")
	l.mu.Lock() // a cancelled request may still be arriving
	defer l.mu.Unlock()
	if len(l.asked) > parallel {
		t.Errorf("tried %d times", len(l.asked))
	}
}

func TestDefaultRegistriesGetNoLogin(t *testing.T) {
	l := newLab(t)
	l.write("config.toml", "network.go_registries = ['https://mirror.test/go']")
	p, err := policy.Load(policy.Sources{UserFile: l.dir + "/config.toml"})
	l.must(err)
	got, err := readLogins(p, l.dir+"/p")
	if fmt.Sprint(got.named) != "[https://mirror.test/go]" || err != nil {
		t.Errorf("logins may go to %q, %v", got.named, err)
	}
}
