package unpack

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"cordon/images"
	it "cordon/images/internal/imagetest"
)

type layer = []it.Entry

func unpacked(t *testing.T, layers ...layer) (s *images.Store, digest, root string) {
	t.Helper()
	var tars [][]byte
	for _, l := range layers {
		tars = append(tars, it.Tar(t, l...))
	}
	s = it.Store(t)
	digest = it.Add(t, s, images.Addition{}, tars...)
	it.Must(t, Ensure(t.Context(), s, digest, nil))
	image, err := s.Acquire(digest)
	it.Must(t, err)
	it.Must(t, image.Close())
	return s, digest, image.RootFS
}

func TestLayers(t *testing.T) {
	lower := layer{it.File("d/old", "1"), it.File("d/sub/old", "1"), it.File("f", "1"), it.Symlink("lib", "/d")}
	const opaque = ".wh..wh..opq"
	for name, c := range map[string]struct {
		upper layer
		gone  string
		want  map[string]string
	}{
		"whiteout":            {layer{it.File(".wh.f", ""), it.File("d/.wh.sub", ""), it.File(".wh.never", "")}, "f d/sub/old", nil},
		"opaque first":        {layer{it.File("d/"+opaque, ""), it.File("d/sub/new", "2")}, "d/old d/sub/old", map[string]string{"d/sub/new": "2"}},
		"opaque last":         {layer{it.File("d/sub/new", "2"), it.File("d/"+opaque, "")}, "d/old d/sub/old", map[string]string{"d/sub/new": "2"}},
		"opaque root":         {layer{it.File("n", "2"), it.File(opaque, "")}, "f lib d/old d/sub/old", map[string]string{"n": "2"}},
		"own layer is safe":   {layer{it.File("f", "2"), it.File(".wh.f", "")}, "", map[string]string{"f": "2"}},
		"file over directory": {layer{it.File("d", "2"), it.File("d/.wh.old", "")}, "d/old d/sub/old", map[string]string{"d": "2"}},
		"through a link":      {layer{it.File("lib/new", "2"), it.File("lib/.wh.old", "")}, "d/old", map[string]string{"d/new": "2"}},
		"absolute name":       {layer{it.File("/abs", "2")}, "", map[string]string{"abs": "2"}},
		"hard link":           {layer{it.Link("h", "f"), it.Link("h", "h"), it.File("f", "2")}, "", map[string]string{"h": "1", "f": "2"}},
		"special files":       {layer{it.Special(tar.TypeChar, "f", ""), it.Link("h", "f"), it.Special(tar.TypeFifo, "p", "")}, "f", nil},
	} {
		t.Run(name, func(t *testing.T) {
			want := map[string]string{"d/old": "1", "d/sub/old": "1", "f": "1", "lib": "-> /d"}
			for _, name := range strings.Fields(c.gone) {
				delete(want, name)
			}
			maps.Copy(want, c.want)
			_, _, root := unpacked(t, lower, c.upper)
			got := it.Contents(t, root)
			maps.DeleteFunc(got, func(name, _ string) bool { return strings.HasPrefix(name, "etc/") })
			if !maps.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

func TestModesAndOwners(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	setuid := it.File("implied/su", "x").WithMode(0o6755)
	setuid.Uid, setuid.PAXRecords = 4242, map[string]string{"SCHILY.xattr.security.capability": "invalid"}
	_, _, root := unpacked(t, layer{it.Dir("closed").WithMode(0o2000), it.File("closed/f", "x").WithMode(0), setuid, it.Link("again", "implied/su").WithMode(0o4000)})
	for name, want := range map[string]os.FileMode{".": os.ModeDir | 0o755, "closed": os.ModeDir | 0o700, "closed/f": 0o400, "implied": os.ModeDir | 0o755, "again": 0o755, "etc/hosts": 0o644} {
		info, err := os.Lstat(filepath.Join(root, name))
		it.Must(t, err)
		st := info.Sys().(*syscall.Stat_t)
		if info.Mode() != want || int(st.Uid) != os.Geteuid() || name == "again" && st.Nlink != 2 {
			t.Errorf("%s: mode %v, uid %d, %d links", name, info.Mode(), st.Uid, st.Nlink)
		}
	}
}

func TestEtcHoldsRegularFiles(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "secret")
	it.Must(t, os.WriteFile(outside, []byte("secret"), 0o600))
	_, _, root := unpacked(t, layer{
		it.Symlink("etc", "real"), it.File("real/passwd", "users"), it.File("real/other", "x"),
		it.Symlink("real/resolv.conf", outside), it.Dir("real/hosts"),
	})
	want := map[string]string{"passwd": "users", "group": "", "hosts": "", "hostname": "", "resolv.conf": "", "other": "-> /real/other"}
	if got := it.Contents(t, root+"/etc"); !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestBadLayersAreRefused(t *testing.T) {
	whole := it.Tar(t, it.File("f", strings.Repeat("x", 2000)))
	for phrase, data := range map[string][]byte{
		"outside the image's root": it.Tar(t, it.File("a/../../f", "x")),
		"whiteout of no file":      it.Tar(t, it.File("a/.wh...", "")),
		"not a file in the image":  it.Tar(t, it.Link("h", "/etc/passwd")),
		"unexpected EOF":           whole[:1000],
	} {
		s := it.Store(t)
		digest := it.Add(t, s, images.Addition{}, data)
		it.Fails(t, Ensure(t.Context(), s, digest, nil), phrase)
		if _, err := s.Acquire(digest); !errors.Is(err, images.ErrNotUnpacked) {
			t.Errorf("%s: Acquire gave %v", phrase, err)
		}
	}
	it.Fails(t, applyTar(bytes.NewReader(whole), t.TempDir(), &budget{bytes: 1999, entries: 9}), "limit", "GiB")
	it.Fails(t, applyTar(bytes.NewReader(it.Tar(t, it.Dir("a/b/c"))), t.TempDir(), &budget{bytes: 9, entries: 2}), "limit", "entries")
}

func TestNothingOutsideTheRootChanges(t *testing.T) {
	dir := t.TempDir()
	outside, tree := filepath.Join(dir, "a"), filepath.Join(dir, "tree")
	it.Must(t, os.Mkdir(outside, 0o755))
	it.Must(t, os.WriteFile(outside+"/b", []byte("mine"), 0o644))
	rapid.Check(t, func(r *rapid.T) {
		name := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a", "a", "b", "b", "etc", ".wh.b", ".wh..wh..opq"}), 1, 3),
			func(parts []string) string { return strings.Join(parts, "/") })
		target := rapid.OneOf(name, rapid.SampledFrom([]string{outside, outside + "/b", dir, "..", "../a", "../a/b", "."}))
		entry := rapid.Custom(func(r *rapid.T) it.Entry {
			n, to := name.Draw(r, "name"), target.Draw(r, "target")
			return rapid.SampledFrom(layer{it.Symlink(n, to), it.Symlink(n, to), it.File(n, "theirs"), it.Dir(n).WithMode(0), it.Link(n, to)}).Draw(r, "kind")
		})
		it.Must(t, errors.Join(os.RemoveAll(tree), os.Mkdir(tree, 0o755)))
		for _, l := range rapid.SliceOfN(rapid.SliceOfN(entry, 1, 6), 1, 3).Draw(r, "layers") {
			_ = applyTar(bytes.NewReader(it.Tar(t, l...)), tree, &budget{bytes: 1 << 20, entries: 1 << 10})
		}
		_ = prepareEtc(tree)
		it.Must(t, os.Rename(tree, tree+".done"))
		info, err := os.Stat(outside + "/b")
		linked := err != nil || info.Sys().(*syscall.Stat_t).Nlink != 1
		it.Must(t, os.RemoveAll(tree+".done"))
		if got := it.Contents(t, dir); linked || !maps.Equal(got, map[string]string{"a/b": "mine"}) {
			r.Fatalf("outside the root: %v, linked: %v", got, linked)
		}
	})
}

func TestVerifyAndRepair(t *testing.T) {
	for phrase, damage := range map[string]func(root string) error{
		`"/d/f" has different contents`: func(root string) error { return os.WriteFile(root+"/d/f", []byte("y"), 0o644) },
		`"/d/f" has mode`:               func(root string) error { return os.Chmod(root+"/d/f", 0o755) },
		`"/d" is missing`:               func(root string) error { return os.RemoveAll(root + "/d") },
		`"/d/new" is not part`:          func(root string) error { return os.Mkdir(root+"/d/new", 0o755) },
		`"/l" leads to "x"`:             func(root string) error { return errors.Join(os.Remove(root+"/l"), os.Symlink("x", root+"/l")) },
	} {
		s, digest, root := unpacked(t, layer{it.File("d/f", "x"), it.Symlink("l", "d")})
		image, err := s.Acquire(digest)
		it.Must(t, err)
		it.Must(t, Repair(t.Context(), s, digest, nil)) // a sound root stays, even in use
		it.Must(t, damage(root))
		it.Fails(t, Verify(t.Context(), s, digest, nil), phrase, "--repair")
		if err := Repair(t.Context(), s, digest, nil); !errors.Is(err, images.ErrInUse) {
			t.Fatalf("repair of an image in use: %v", err)
		}
		it.Must(t, image.Close())
		it.Must(t, Repair(t.Context(), s, digest, nil))
		it.Must(t, Verify(t.Context(), s, digest, nil))
	}
}

func TestMissingRootIsUnpackedAgain(t *testing.T) {
	s, digest, root := unpacked(t, layer{it.File("f", "x")})
	it.Must(t, os.RemoveAll(root))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Ensure(ctx, s, digest, nil); !errors.Is(err, context.Canceled) || s.HasTree(digest) {
		t.Fatalf("cancelled: %v", err)
	}
	it.Must(t, Ensure(t.Context(), s, digest, nil))
	if got := it.Contents(t, root)["f"]; got != "x" {
		t.Errorf("got %q", got)
	}
}
