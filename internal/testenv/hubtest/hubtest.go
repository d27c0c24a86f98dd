// Package hubtest serves a directory as the Hugging Face hub serves a repository.
package hubtest

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
)

// Commit is the only one, and what main leads to.
const Commit = "0123456789abcdef0123456789abcdef01234567"

// Hub has the same files in every repository. It redirects weights to a second origin, with a signed query.
type Hub struct {
	URL, StorageURL string
	// Before, if set, may answer for a file instead.
	Before func(w http.ResponseWriter, r *http.Request, file string) (answered bool)

	files   fs.FS
	servers []*httptest.Server
	mu      sync.Mutex
	served  []string
}

// Serve starts a Hub on loopback. The caller closes it.
func Serve(dir string) *Hub {
	h := &Hub{files: os.DirFS(dir)}
	api, mux := http.NewServeMux(), http.NewServeMux()
	info := func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"sha": %q, "tags": ["en", "license:apache-2.0"]}`, Commit)
	}
	api.HandleFunc("/api/models/{owner}/{name}/revision/main", info)
	api.HandleFunc("/api/models/{owner}/{name}/revision/"+Commit, info)
	api.HandleFunc("/api/models/{owner}/{name}/tree/"+Commit, h.list)
	mux.HandleFunc("/{owner}/{name}/resolve/"+Commit+"/{file...}", func(w http.ResponseWriter, r *http.Request) {
		if file := r.PathValue("file"); large(file) {
			http.Redirect(w, r, h.StorageURL+"/"+file+"?Signature=hunter2", http.StatusFound)
		} else {
			h.send(w, r, file)
		}
	})
	mux.Handle("/", api)
	storage := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h.send(w, r, r.URL.Path[1:]) })
	h.servers = []*httptest.Server{httptest.NewServer(mux), httptest.NewServer(storage)}
	h.URL, h.StorageURL = h.servers[0].URL, h.servers[1].URL
	return h
}

// Close stops it.
func (h *Hub) Close() {
	for _, server := range h.servers {
		server.Close()
	}
}

// Served lists the files that were asked for, sorted.
func (h *Hub) Served() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(h.served))), " ")
}

func large(file string) bool { return path.Ext(file) == ".safetensors" || path.Ext(file) == ".pt" }

func (h *Hub) send(w http.ResponseWriter, r *http.Request, file string) {
	h.mu.Lock()
	h.served = append(h.served, file)
	h.mu.Unlock()
	if h.Before == nil || !h.Before(w, r, file) {
		http.ServeFileFS(w, r, h.files, file)
	}
}

func (h *Hub) list(w http.ResponseWriter, r *http.Request) {
	var entries []map[string]any
	err := fs.WalkDir(h.files, ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil || file == "." {
			return err
		} else if entry.IsDir() {
			entries = append(entries, map[string]any{"type": "directory", "path": file})
			if r.FormValue("recursive") != "true" {
				return fs.SkipDir
			}
			return nil
		}
		data, err := fs.ReadFile(h.files, file)
		listed := map[string]any{"type": "file", "path": file, "size": len(data), "oid": Commit}
		if large(file) {
			listed["lfs"] = map[string]any{"oid": fmt.Sprintf("%x", sha256.Sum256(data))}
		} else {
			listed["oid"] = fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(data), data)))
		}
		entries = append(entries, listed)
		return err
	})
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_ = json.NewEncoder(w).Encode(entries)
}
