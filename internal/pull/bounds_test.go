package pull_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"cordon/images"
)

// flood answers the paths that end in suffix without end. It fails the test if the client takes
// far more than any limit, which socket buffers alone cannot explain.
func (l *lab) flood(suffix string, status int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.front = func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, suffix) {
			return false
		}
		w.WriteHeader(status)
		chunk := make([]byte, 64<<10)
		for sent := 0; sent < 4*images.MaxDocument; sent += len(chunk) {
			if _, err := w.Write(chunk); err != nil {
				return true
			}
		}
		l.Errorf("the answer to %s was still being read", r.URL.Path)
		return true
	}
}

func TestEndlessAnswers(t *testing.T) {
	l := newLab(t)
	for suffix, want := range map[string]string{"manifests/1": "16 MiB", l.image: "16 MiB", l.config: l.config, l.layer: l.layer} {
		l.flood(suffix, http.StatusOK)
		l.fails("/app:1", want, "nothing was added")
	}
	l.flood("manifests/1", http.StatusNotFound)
	l.fails("/app:1", "nothing was added")
	l.flood("/v2/", http.StatusOK) // only its status matters
	l.pulls("/app:1")
}

func TestDescriptionBounds(t *testing.T) {
	l := newLab(t)
	documents := map[string]string{}
	l.front = func(w http.ResponseWriter, r *http.Request) bool {
		document, found := documents[strings.TrimPrefix(r.URL.Path, "/v2/app/manifests/")]
		if found {
			w.Header().Set("Content-Type", string(types.OCIImageIndex))
			fmt.Fprint(w, document)
		}
		return found
	}
	describe := func(document string) v1.Descriptor {
		digest := images.DigestOf([]byte(document))
		documents[digest] = document
		return v1.Descriptor{MediaType: types.OCIImageIndex, Digest: ok(v1.NewHash(digest)), Size: int64(len(document))}
	}
	index := func(entries ...v1.Descriptor) string {
		return string(ok(json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: entries})))
	}

	documents["objects"] = `{"manifests": [` + strings.Repeat("{},", 100_000) + `{}]}`
	l.fails("/app:objects", "100000 objects")

	large := describe(index())
	large.Size = images.MaxDocument + 1
	documents["large"] = index(large)
	if l.fails("/app:large", "16 MiB"); l.asked(large.Digest.Hex) > 0 {
		t.Error("a document that is stated to be too large was fetched")
	}

	var wide []v1.Descriptor
	for i := range 7 {
		wide = append(wide, describe(index()+strings.Repeat(" ", images.MaxDocument-1000-i)))
	}
	documents["wide"] = index(wide...)
	l.fails("/app:wide", "64 MiB for all")

	documents["deep"] = index()
	for range 50 {
		documents["deep"] = index(describe(documents["deep"]))
	}
	l.requests = nil
	if l.fails("/app:deep", "nest"); l.asked("manifests/") > 20 {
		t.Errorf("followed %d indexes", l.asked("manifests/"))
	}
}
