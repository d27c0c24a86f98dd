package fetch

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// endless sends text until the client hangs up.
func endless(text string) http.HandlerFunc {
	chunk := []byte(strings.Repeat(text, 1+64<<10/len(text)))
	return func(w http.ResponseWriter, _ *http.Request) {
		for {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	}
}

func TestEndlessAnswers(t *testing.T) {
	l := newLab(t)
	lock := "a-b==1" + l.publish("a_b-1.tar.gz")
	// A page of one token that never closes, and one that lists a good file first.
	for _, text := range []string{"x", l.files["a-b/"] + strings.Repeat(" ", 32<<10)} {
		l.front = endless(text)
		l.run("requirements.txt", lock, "over the limit of 64 MiB", "Fetched:0")
	}
	l.front = func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, ".mod") {
			w.WriteHeader(http.StatusTeapot) // the body of a failure is not read at all
		}
		endless("x")(w, r)
	}
	l.asked = nil
	l.run("go.sum", "example.test/m v1.0.0/go.mod h1:AAAA\n", "over the limit of 16 MiB", "418")
	if len(l.asked) != 2 || len(l.kept()) > 0 {
		t.Errorf("asked for %q and kept %q", l.asked, l.kept())
	}
}

func TestIndexPageBounds(t *testing.T) {
	const file = "a_b-1-py3-none-any.whl"
	l := newLab(t)
	lock := "a-b==1" + l.publish(file)
	usable := l.files["a-b/"]
	var foreign strings.Builder
	for i := range maxListed - 1 {
		fmt.Fprintf(&foreign, `<a href="a_b-1-%d-py3-none-win32.whl">x</a>`, i)
	}
	l.files["a-b/"] = foreign.String() + `<a href="a_b-1-py3-none-win32.whl">x</a>` + usable
	l.run("requirements.txt", lock, "Fetched:0")

	long := "?" + strings.Repeat("x", maxAddress)
	l.files["a-b/"] = strings.Replace(usable, "#", long+"#", 1)
	l.run("requirements.txt", lock, "it is not at")

	l.front = func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == "" {
			http.Redirect(w, r, r.URL.Path+long, http.StatusFound)
		}
	}
	l.run("requirements.txt", lock, "address is over the limit")

	l.front, l.files["a-b/"] = nil, foreign.String()+usable
	l.run("requirements.txt", lock, "Fetched:1")
}
