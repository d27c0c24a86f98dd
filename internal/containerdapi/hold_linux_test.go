package containerdapi

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/snapshots"
	"golang.org/x/sync/errgroup"

	store "cordon/images"
	"cordon/internal/engineimage"
	"cordon/internal/imagefeed"
	"cordon/internal/testenv"
	"cordon/internal/testenv/daemons"
	"cordon/internal/testenv/fixture"
	"cordon/sandbox"
	"cordon/sandbox/packed"
)

// TestMain holds one directory's image instead, when a test starts this program as another process.
func TestMain(m *testing.M) {
	if len(os.Args) != 4 || os.Args[1] != "hold" {
		os.Exit(m.Run())
	}
	c, err := Connect(context.Background(), os.Args[2])
	if err == nil {
		_, err = c.Hold(context.Background(), packed.Dir(os.Args[3]))
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func TestConnectNamesTheCause(t *testing.T) {
	_, err := Connect(t.Context(), testenv.TempDir(t)+"/missing")
	fixture.Fails(t, err, "/missing", "does not exist")
	_, err = Connect(t.Context(), "relative.sock")
	fixture.Fails(t, err, "local Unix socket")
}

func TestHold(t *testing.T) {
	daemon := daemons.Containerd(t)
	c, err := Connect(t.Context(), daemon.Socket)
	fixture.Must(t, err)
	defer c.Close()
	// expect holds the image, and reads /text from a view of its snapshot, which for one layer is a directory.
	expect := func(t *testing.T, image sandbox.Image, want string) {
		t.Helper()
		chainID, err := c.Hold(t.Context(), image)
		fixture.Must(t, err)
		service, key := c.SnapshotService(Snapshotter), rand.Text()
		// A view that containerd collects by itself stays listed as its parent's child, which can then never be removed.
		mounts, err := service.View(t.Context(), key, chainID, snapshots.WithLabels(map[string]string{"containerd.io/gc.root": "test"}))
		fixture.Must(t, err)
		if got, err := os.ReadFile(mounts[0].Source + "/text"); string(got) != want {
			t.Fatalf("the snapshot has %.40q (%v), want %.40q", got, err, want)
		}
		fixture.Must(t, service.Remove(t.Context(), key))
	}

	t.Run("loads once, and survives collection", func(t *testing.T) {
		image := &fixture.Watched{Image: fixture.Text(t, "once")}
		expect(t, image, "once")
		empty := packed.Dir(t.TempDir())
		_, err := c.Hold(t.Context(), empty)
		fixture.Must(t, err)
		fixture.Must(t, c.ImageService().Delete(t.Context(), imagefeed.Name(fixture.Facts(t, empty)), images.SynchronousDelete()))
		if expect(t, image, "once"); image.Exports.Load() != 1 {
			t.Errorf("%d loads", image.Exports.Load())
		}
	})
	t.Run("a registry's format", func(t *testing.T) {
		image := &fixture.Watched{Image: fixture.Pulled(t)}
		for range 2 {
			if _, err := c.Hold(t.Context(), image); err != nil || image.Exports.Load() != 1 {
				t.Fatalf("%v after %d loads", err, image.Exports.Load())
			}
		}
	})
	t.Run("a moved name and a removed snapshot are repaired", func(t *testing.T) {
		image := fixture.Text(t, "pinned")
		facts := fixture.Facts(t, image)
		expect(t, image, "pinned")
		_, err := c.Import(t.Context(), fixture.Archive(t, fixture.Text(t, "other"), imagefeed.Name(facts)))
		fixture.Must(t, err)
		expect(t, image, "pinned")
		if held, err := c.ImageService().Get(t.Context(), imagefeed.Name(facts)); held.Target.Digest.String() != facts.Manifest {
			t.Errorf("the name leads to %s (%v)", held.Target.Digest, err)
		}
		fixture.Must(t, c.SnapshotService(Snapshotter).Remove(t.Context(), facts.Layers[0]))
		expect(t, image, "pinned")
	})
	t.Run("other content is refused", func(t *testing.T) {
		image := fixture.Text(t, "loaded")
		claim := fixture.Facts(t, fixture.Text(t, "claimed"))
		_, err := c.Hold(t.Context(), fixture.Mislabelled{Image: image, Claim: claim})
		fixture.Fails(t, err, "other content, with the manifest")
		claim.Manifest = fixture.Facts(t, image).Manifest
		_, err = c.Hold(t.Context(), fixture.Mislabelled{Image: image, Claim: claim})
		fixture.Fails(t, err, "other content, with the layers")
	})
	t.Run("a damaged store loads nothing", func(t *testing.T) {
		text := strings.Repeat("stored", 1<<20)
		source := fixture.Text(t, text)
		facts, own := fixture.Facts(t, source), fixture.Store(t, source)
		image := engineimage.Stored(own, facts.Manifest, nil)
		fixture.Flip(t, own, facts.Layers[0])
		for range 2 {
			if _, err := c.Hold(t.Context(), image); !errors.Is(err, store.ErrDamaged) {
				t.Fatalf("got %v", err)
			}
		}
		fixture.Flip(t, own, facts.Layers[0])
		expect(t, image, text)
	})
	t.Run("an ordinary user's processes at once", func(t *testing.T) {
		const uid = 54321
		dir, text := testenv.TempDir(t), strings.Repeat("shared", 1<<18)
		program, err := os.ReadFile("/proc/self/exe")
		fixture.Must(t, errors.Join(err, os.Chmod(dir, 0o755), os.WriteFile(dir+"/test", program, 0o755),
			os.Mkdir(dir+"/root", 0o755), os.WriteFile(dir+"/root/text", []byte(text), 0o644)))
		hold := func() error {
			cmd := exec.Command(dir+"/test", "hold", daemon.Socket, dir+"/root")
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
			if out, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("%w: %s", err, out)
			}
			return nil
		}
		fixture.Fails(t, hold(), "permission denied", "ask for access")
		daemon.Grant(uid)
		var group errgroup.Group
		for range 8 {
			group.Go(hold)
		}
		fixture.Must(t, group.Wait())
		expect(t, &fixture.Watched{Image: packed.Dir(dir + "/root"), Before: func() { t.Error("loaded again") }}, text)
	})
	t.Run("killed", func(t *testing.T) {
		_, err := c.Hold(t.Context(), &fixture.Watched{Image: fixture.Text(t, "late"), Before: daemon.Kill})
		fixture.Fails(t, err, daemon.Socket, "stopped or died")
		_, err = Connect(t.Context(), daemon.Socket)
		fixture.Fails(t, err, daemon.Socket, "stopped or died")
	})
}
