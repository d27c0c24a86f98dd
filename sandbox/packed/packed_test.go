package packed_test

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"testing"
	"time"

	"cordon/internal/testenv/fixture"
	"cordon/sandbox/packed"
)

func tree(t *testing.T, text string) string {
	dir := t.TempDir()
	fixture.Must(t, errors.Join(os.Mkdir(dir+"/bin", 0o755), os.WriteFile(dir+"/bin/tool", []byte(text), 0o755), os.Symlink("/bin/tool", dir+"/link")))
	return dir
}

func TestTheTreeComesBack(t *testing.T) {
	image := packed.Dir(tree(t, "text"))
	unpacked, err := fixture.Store(t, image).Acquire(fixture.Facts(t, image).Manifest)
	fixture.Must(t, err)
	defer unpacked.Close()
	if info, err := os.Stat(unpacked.RootFS + "/bin/tool"); err != nil || info.Mode()&0o111 != 0o111 {
		t.Errorf("the program is no longer one: %v, %v", info, err)
	}
	text, _ := os.ReadFile(unpacked.RootFS + "/bin/tool")
	if target, _ := os.Readlink(unpacked.RootFS + "/link"); string(text) != "text" || target != "/bin/tool" {
		t.Errorf("the file holds %q and the link leads to %q", text, target)
	}
}

func TestOnlyContentDecidesTheDigest(t *testing.T) {
	digest := func(dir string) string { return fixture.Facts(t, packed.Dir(dir)).Manifest }
	first, same, closed := tree(t, "a"), tree(t, "a"), tree(t, "a")
	fixture.Must(t, errors.Join(os.Chtimes(same+"/bin/tool", time.Unix(1, 0), time.Unix(1, 0)), os.Chmod(same, 0o700), os.Chmod(closed+"/bin/tool", 0o600)))
	if digest(first) != digest(same) {
		t.Error("times or the root's mode changed the digest")
	}
	for _, other := range []string{tree(t, "b"), closed, t.TempDir()} {
		if digest(first) == digest(other) {
			t.Errorf("%s has the same digest", other)
		}
	}
}

func TestRefusals(t *testing.T) {
	dir := t.TempDir()
	if _, err := packed.Dir(dir + "/missing").Describe(); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing directory gave %v", err)
	}
	fixture.Must(t, syscall.Mkfifo(dir+"/pipe", 0o600))
	_, err := packed.Dir(dir).Describe()
	fixture.Fails(t, err, "pipe is not a regular file")
}
