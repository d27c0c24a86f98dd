package transfer

import (
	"bufio"
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"cordon/images"
	it "cordon/images/internal/imagetest"
	"cordon/images/unpack"
)

const childVariable = "CORDON_TEST_CHILD_DIR"

// child runs the current test again in another process, with a directory.
func child(t *testing.T, dir string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), childVariable+"="+dir)
	return cmd
}

func sized(t *testing.T, fill string, size int) *bytes.Reader {
	return bytes.NewReader(it.Tar(t, it.File("f", strings.Repeat(fill, size))))
}

func TestKillLeavesASoundStore(t *testing.T) {
	if dir := os.Getenv(childVariable); dir != "" {
		s := images.Open(dir)
		fmt.Println("started")
		for i := 0; ; i++ {
			must(ImportReader(t.Context(), s, sized(t, fmt.Sprint(i%3), 1<<16), "churn", nil))
			if i%2 == 1 {
				it.Must(t, s.Remove("churn"))
			}
		}
	}
	s := it.Store(t)
	must(ImportReader(t.Context(), s, sized(t, "k", 10), "kept", nil))
	for i := range 20 {
		cmd := child(t, s.Dir())
		out := must(cmd.StdoutPipe())
		it.Must(t, cmd.Start())
		must(bufio.NewReader(out).ReadString('\n'))
		time.Sleep(time.Duration(i) * 1700 * time.Microsecond)
		it.Must(t, cmd.Process.Kill())
		it.Fails(t, cmd.Wait(), "killed")
		must(s.Resolve("kept"))
		for _, info := range must(s.List()) {
			it.Must(t, unpack.Ensure(t.Context(), s, info.Digest, nil))
			it.Must(t, unpack.Verify(t.Context(), s, info.Digest, nil))
		}
	}
	must(s.GC(nil))
	if left := must(os.ReadDir(s.Dir() + "/tmp")); len(left) > 0 {
		t.Errorf("temporaries remain: %v", left)
	}
}

func TestFullDisk(t *testing.T) {
	dir := os.Getenv(childVariable)
	if dir == "" {
		cmd := child(t, t.TempDir())
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	it.Must(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=512k"))
	s := images.Open(dir)
	kept := must(ImportReader(t.Context(), s, sized(t, "k", 10), "kept", nil))[0].Digest
	state := it.Contents(t, dir)
	// Shrinking the image moves the failure from reading through unpacking to the commit.
	for size := 520 << 10; ; size -= 2 << 10 {
		_, err := ImportReader(t.Context(), s, sized(t, "x", size), "big", nil)
		if err == nil {
			break
		}
		it.Fails(t, err, "no space left", "cordon image gc")
		if !maps.Equal(it.Contents(t, dir), state) {
			t.Fatalf("an import of %d bytes changed the store", size)
		}
	}
	it.Fails(t, os.WriteFile(dir+"/filler", make([]byte, 1<<20), 0o600), "no space left")
	it.Must(t, must(s.Acquire(kept)).Close())
	it.Must(t, s.Remove("big"))
	it.Must(t, unpack.Verify(t.Context(), s, kept, nil))
}
