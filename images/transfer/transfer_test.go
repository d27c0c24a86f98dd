package transfer

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/compression"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/klauspost/compress/zstd"

	"cordon/images"
	it "cordon/images/internal/imagetest"
	"cordon/images/unpack"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// peerImage is built by another implementation: a gzip layer, then one with a whiteout.
func peerImage(t *testing.T, architecture, text string, second compression.Compression) v1.Image {
	image := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: architecture, Config: v1.Config{Env: []string{"A=b"}}, RootFS: v1.RootFS{Type: "layers"}}))
	for i, data := range [][]byte{it.Tar(t, it.File("gone", "x")), it.Tar(t, it.File(".wh.gone", ""), it.File("f", text))} {
		open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
		kind := []compression.Compression{compression.GZip, second}[i]
		image = must(mutate.AppendLayers(image, must(tarball.LayerFromOpener(open, tarball.WithCompression(kind)))))
	}
	return image
}

func writeLayout(t *testing.T, parts ...mutate.IndexAddendum) string {
	return string(must(layout.Write(t.TempDir(), mutate.AppendManifests(empty.Index, parts...))))
}

func pack(t *testing.T, files map[string]string) []byte {
	var entries []it.Entry
	for _, name := range slices.Sorted(maps.Keys(files)) {
		entries = append(entries, it.File("./"+name, files[name]))
	}
	return it.Tar(t, entries...)
}

func members(t *testing.T, archive []byte) map[string]string {
	files := map[string]string{}
	for in := tar.NewReader(bytes.NewReader(archive)); ; {
		h, err := in.Next()
		if err == io.EOF {
			return files
		}
		it.Must(t, err)
		if h.Typeflag == tar.TypeReg {
			files[h.Name] = string(must(io.ReadAll(in)))
		}
	}
}

func gzipped(t *testing.T, data []byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	must(w.Write(data))
	it.Must(t, w.Close())
	return b.Bytes()
}

func file(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "input")
	it.Must(t, os.WriteFile(path, data, 0o600))
	return path
}

// imported imports one image into a new store, and checks that its root has just the file f.
func imported(t *testing.T, path, text string) (*images.Store, images.Info) {
	t.Helper()
	s := it.Store(t)
	infos, err := Import(t.Context(), s, path, "", nil)
	it.Must(t, err)
	image := must(s.Acquire(infos[0].Digest))
	got := it.Contents(t, image.RootFS)
	if _, ok := got["gone"]; ok || got["f"] != text || len(infos) != 1 || image.Snapshot {
		t.Errorf("%d images; the first holds %v", len(infos), got)
	}
	it.Must(t, errors.Join(image.Close(), unpack.Verify(t.Context(), s, image.Digest, nil)))
	return s, infos[0]
}

func TestLayoutInEveryPackaging(t *testing.T) {
	image := peerImage(t, runtime.GOARCH, "hello", compression.ZStd)
	dir := writeLayout(t, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Annotations: map[string]string{
		images.AnnotationName: "tool", "dev.cordon.recipe": `{"programs":["/"]}`,
	}}})
	plain := pack(t, it.Contents(t, dir))
	for _, path := range []string{dir, file(t, plain), file(t, gzipped(t, plain)), file(t, must(zstd.NewWriter(nil)).EncodeAll(plain, nil))} {
		_, info := imported(t, path, "hello")
		if info.Digest != must(image.Digest()).String() || info.ConfigDigest != must(image.ConfigName()).String() ||
			!slices.Equal(info.Names, []string{"tool"}) || !slices.Equal(info.Env, []string{"A=b"}) || info.Recipe != nil {
			t.Errorf("got %+v", info)
		}
	}
}

func TestNestedIndexYieldsThisPlatform(t *testing.T) {
	on := func(os, architecture, text string) mutate.IndexAddendum {
		return mutate.IndexAddendum{Add: peerImage(t, architecture, text, compression.GZip), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: os, Architecture: architecture}}}
	}
	index := mutate.AppendManifests(empty.Index, on("unknown", "unknown", "attestation"), on("linux", "mips", "foreign"), on("linux", runtime.GOARCH, "ours"))
	s, info := imported(t, writeLayout(t, mutate.IndexAddendum{Add: index}), "ours")
	if info.IndexDigest != must(index.Digest()).String() {
		t.Errorf("index digest %q", info.IndexDigest)
	}
	_, err := s.Resolve(info.IndexDigest)
	it.Fails(t, err, "an index digest", info.Digest)

	for _, foreign := range []mutate.IndexAddendum{on("linux", "mips", ""), {Add: peerImage(t, "mips", "", compression.GZip)}} {
		_, err = Import(t.Context(), s, writeLayout(t, foreign), "", nil)
		it.Fails(t, err, "linux/mips", thisPlatform)
	}
}

func dockerSaved(t *testing.T, texts ...string) []byte {
	refs := map[name.Reference]v1.Image{}
	for _, text := range texts {
		refs[must(name.NewTag(text+":1"))] = peerImage(t, runtime.GOARCH, text, compression.GZip)
	}
	var b bytes.Buffer
	it.Must(t, tarball.MultiRefWrite(refs, &b))
	return b.Bytes()
}

func TestDockerSave(t *testing.T) {
	s, info := imported(t, file(t, dockerSaved(t, "one")), "one")
	if !slices.Equal(info.Names, []string{"one:1"}) || !strings.HasSuffix(info.Layers[0].MediaType, "+gzip") {
		t.Errorf("got %+v", info)
	}
	both := dockerSaved(t, "one", "two")
	_, err := ImportReader(t.Context(), s, bytes.NewReader(both), "name", nil)
	it.Fails(t, err, "2 images")
	if infos := must(ImportReader(t.Context(), s, bytes.NewReader(both), "", nil)); len(infos) != 2 || len(must(s.List())) != 2 {
		t.Errorf("got %+v", infos)
	}
}

func TestRootFSDigestIgnoresCompression(t *testing.T) {
	plain := it.Tar(t, it.File("f", "root"), it.File("manifest.json", `{"name":"a web app"}`))
	_, a := imported(t, file(t, plain), "root")
	_, b := imported(t, file(t, gzipped(t, plain)), "root")
	if a.Digest != b.Digest {
		t.Errorf("%s and %s", a.Digest, b.Digest)
	}
}

func TestExport(t *testing.T) {
	s, info := imported(t, file(t, dockerSaved(t, "one")), "one")
	it.Must(t, s.Tag("Not+Docker", info.Digest))
	var out bytes.Buffer
	it.Must(t, Export(t.Context(), s, info.Digest, &out, nil))
	path := file(t, out.Bytes())
	if _, again := imported(t, path, "one"); again.Digest != info.Digest || len(again.Names) != 2 {
		t.Errorf("got %+v", again)
	}
	tag := must(name.NewTag("one:1"))
	it.Must(t, validate.Image(must(tarball.ImageFromPath(path, &tag))))
	// The store itself is a layout that others can read.
	it.Must(t, validate.Image(must(layout.Path(s.Dir()).Image(must(v1.NewHash(info.Digest))))))

	it.Corrupt(t, it.BlobPath(s, info.Layers[1].Digest))
	if err := Export(t.Context(), s, info.Digest, io.Discard, nil); !errors.Is(err, images.ErrDamaged) {
		t.Errorf("export of a damaged image: %v", err)
	}
	must(Import(t.Context(), s, path, "", nil))
	it.Must(t, unpack.Verify(t.Context(), s, info.Digest, nil))
}

func TestBadInputAddsNothing(t *testing.T) {
	image := peerImage(t, runtime.GOARCH, "hello", compression.GZip)
	layer := blobName(must(must(image.Layers())[1].Digest()).String())
	good := it.Contents(t, writeLayout(t, mutate.IndexAddendum{Add: image}))
	with := func(files map[string]string, name, text string) []byte {
		files = maps.Clone(files)
		if files[name] = text; text == "" {
			delete(files, name)
		}
		return pack(t, files)
	}
	saved := members(t, dockerSaved(t, "hello"))
	savedLayer, config := filepath.Base(layer)+".tar.gz", must(image.ConfigName()).String()
	root := it.Tar(t, it.File("a", "1"), it.File("b", "2"))
	zipped := gzipped(t, root)

	s, before := imported(t, file(t, it.Tar(t, it.File("f", "x"))), "x")
	state := it.Contents(t, s.Dir())
	for label, c := range map[string]struct {
		data   []byte
		phrase string
	}{
		"empty":                 {nil, "empty"},
		"text":                  {[]byte(strings.Repeat("text\n", 200)), "not a tar archive"},
		"xz":                    {[]byte("\xfd7zXZ\x00 and so on"), "xz -d"},
		"cut in a header":       {root[:1100], "truncated"},
		"cut in a file":         {root[:512], "truncated"},
		"cut between entries":   {root[:1024], "truncated"},
		"cut in the end marker": {root[:len(root)-512], "truncated"},
		"cut gzip":              {zipped[:len(zipped)-4], "truncated"},
		"escaping entry":        {it.Tar(t, it.File("../x", "")), "outside"},
		"missing blob":          {with(good, layer, ""), "missing"},
		"short blob":            {with(good, layer, good[layer][:20]), "truncated"},
		"long blob":             {with(good, layer, good[layer]+"x"), "longer"},
		"changed blob":          {with(good, layer, "x"+good[layer][1:]), "digest mismatch"},
		"missing index":         {with(good, "index.json", ""), "no readable index.json"},
		"malformed index":       {with(good, "index.json", "{"), "malformed"},
		"digest that is a path": {with(good, "index.json", `{"manifests":[{"mediaType":"`+images.MediaManifest+`","digest":"sha256:../x"}]}`), "not a SHA-256 digest"},
		"wrong diff ID":         {with(saved, savedLayer, string(zipped)), "diff ID mismatch"},
		"changed configuration": {with(saved, config, saved[config]+" "), "digest mismatch"},
		"malformed manifest":    {with(saved, "manifest.json", "[{"), "no readable"},
	} {
		t.Run(label, func(t *testing.T) {
			_, err := Import(t.Context(), s, file(t, c.data), "bad", nil)
			it.Fails(t, err, c.phrase)
			_, err = ImportReader(t.Context(), s, bytes.NewReader(c.data), "bad", nil)
			it.Fails(t, err, c.phrase)
			if !maps.Equal(it.Contents(t, s.Dir()), state) {
				t.Error("the store changed")
			}
		})
	}
	it.Must(t, unpack.Verify(t.Context(), s, before.Digest, nil))
}

func TestLayoutCannotLeadOutOfItself(t *testing.T) {
	image := peerImage(t, runtime.GOARCH, "hello", compression.GZip)
	dir := writeLayout(t, mutate.IndexAddendum{Add: image})
	blob, moved := filepath.Join(dir, blobName(must(image.Digest()).String())), filepath.Join(t.TempDir(), "moved")
	it.Must(t, errors.Join(os.Rename(blob, moved), os.Symlink(moved, blob)))
	_, err := Import(t.Context(), it.Store(t), dir, "", nil)
	it.Fails(t, err, "escapes")
}
