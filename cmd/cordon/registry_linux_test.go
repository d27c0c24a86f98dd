package main

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/rogpeppe/go-internal/testscript"
)

// serveRegistries serves $WORK/proxy, npm and simple, and an image registry, at $REGISTRY.
// It makes them the user's only registries.
func serveRegistries(ts *testscript.TestScript, _ bool, _ []string) {
	mux := http.NewServeMux()
	files := http.FileServer(http.Dir(ts.Getenv("WORK")))
	mux.Handle("/", files)
	// The same files, for the user "me" with the password "hunter2".
	mux.HandleFunc("/private/", func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.StripPrefix("/private", files).ServeHTTP(w, r)
	})
	mux.Handle("/v2/", registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	server := httptest.NewServer(mux)
	ts.Defer(server.Close)
	ts.Setenv("REGISTRY", server.Listener.Addr().String())
	config := fmt.Sprintf("[network]\nmode = 'local-only'\ngo_registries = ['%[1]s/proxy']\nnpm_registries = ['%[1]s/npm']\npython_registries = ['%[1]s/simple']\n", server.URL)
	ts.Check(os.MkdirAll(ts.Getenv("CORDON_HOME"), 0o700))
	ts.Check(os.WriteFile(ts.Getenv("CORDON_HOME")+"/config.toml", []byte(config), 0o600))
}

// pushImage puts the image of the OCI layout args[0] at the reference args[1].
func pushImage(ts *testscript.TestScript, _ bool, args []string) {
	index, err := layout.ImageIndexFromPath(ts.MkAbs(args[0]))
	ts.Check(err)
	ref, err := name.ParseReference(args[1])
	ts.Check(err)
	ts.Check(remote.WriteIndex(ref, index))
}

// publishWheel puts version 1.0 of the Python project args[0] in the index, and its hash in $HASH_NAME.
func publishWheel(ts *testscript.TestScript, _ bool, args []string) {
	project := args[0]
	info, file := project+"-1.0.dist-info/", project+"-1.0-py3-none-any.whl"
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for name, content := range map[string]string{
		project + ".py":   fmt.Sprintf("print('from %s')\n", project),
		info + "METADATA": "Metadata-Version: 2.1\nName: " + project + "\nVersion: 1.0\n",
		info + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		info + "RECORD":   strings.Join([]string{project + ".py", info + "METADATA", info + "WHEEL", info + "RECORD", ""}, ",,\n"),
	} {
		f, err := w.Create(name)
		ts.Check(err)
		_, err = io.WriteString(f, content)
		ts.Check(err)
	}
	ts.Check(w.Close())
	hash := fmt.Sprintf("%x", sha256.Sum256(archive.Bytes()))
	ts.Setenv("HASH_"+project, hash)
	dir := filepath.Join(ts.Getenv("WORK"), "simple", project)
	ts.Check(os.MkdirAll(dir, 0o755))
	ts.Check(os.WriteFile(filepath.Join(dir, file), archive.Bytes(), 0o644))
	ts.Check(os.WriteFile(dir+"/index.html", fmt.Appendf(nil, `<a href="%s#sha256=%s">%[1]s</a>`, file, hash), 0o644))
}
