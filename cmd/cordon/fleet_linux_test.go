package main

import (
	"archive/tar"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"cordon/internal/flock"
	"cordon/internal/journal"
	"cordon/internal/testenv"
)

// manage gives the user a managed policy.
func (u *user) manage(policy string) {
	must(u, os.WriteFile(u.dir+"/managed.toml", []byte(policy), 0o644))
	u.env = append(u.env, "CORDON_POLICY="+u.dir+"/managed.toml")
}

// fails runs a script that must fail, and say why.
func (u *user) fails(script, why string) {
	u.Helper()
	if out, err := u.command("sh", "-ec", script).CombinedOutput(); err == nil || !strings.Contains(string(out), why) {
		u.Errorf("%s: %v, without %q:\n%s", script, err, why, out)
	}
}

func TestRetentionPrunesDuringAStep(t *testing.T) {
	u := newUser(t)
	must(t, os.Mkdir(u.dir+"/home", 0o700))
	j, err := journal.Open(t.Context(), u.dir+"/home/journal.sqlite", journal.Hooks{})
	must(t, err)
	for _, days := range []int{100, 50, 2} {
		must(t, j.Save(t.Context(), journal.Record{ID: fmt.Sprint("aged-", days), Outcome: journal.Succeeded, Started: time.Now().AddDate(0, 0, -days)}))
	}
	must(t, j.Close())
	const left = `cordon run true 2>/dev/null; cordon operations | grep -o 'aged-[0-9]*' | xargs`
	u.expect(left, "aged-2 aged-50 aged-100\n")
	u.sh(`echo 'journal.retention = "7d"' > "$CORDON_HOME/config.toml"`)
	u.manage(`journal.min_retention = "90d"`)
	u.expect(left, "aged-2 aged-50\n")
	u.manage("")
	u.expect(left, "aged-2\n")
}

// awkwardImage is a root file system whose modes suit only its owner, or let everyone write.
func awkwardImage(t *testing.T, path string) {
	program, err := os.ReadFile(testenv.Bin() + "/cordon") // a static one
	must(t, err)
	f, err := os.Create(path)
	must(t, err)
	w := tar.NewWriter(f)
	must(t, w.WriteHeader(&tar.Header{Name: "private/", Mode: 0o700}))
	must(t, w.WriteHeader(&tar.Header{Name: "open/", Mode: 0o1777}))
	must(t, w.WriteHeader(&tar.Header{Name: "open/file", Mode: 0o666}))
	must(t, w.WriteHeader(&tar.Header{Name: "private/program", Mode: 0o700, Size: int64(len(program))}))
	_, err = w.Write(program)
	must(t, err)
	must(t, w.Close())
	must(t, f.Close())
}

// colleague returns a function that runs a script as an ordinary user of root's machine, and expects a status and some output.
func colleague(admin *user) func(script string, status int, want string) {
	const id = 54322
	dir := admin.dir + "/colleague"
	admin.sh(fmt.Sprintf(`chmod 755 ..; mkdir -p %s/p; cp -R %s %[1]s/bin; chown -R %[3]d %[1]s`, dir, testenv.Bin(), id))
	return func(script string, status int, want string) {
		admin.Helper()
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir, cmd.Env = dir+"/p", []string{"HOME=" + dir, "PATH=" + dir + "/bin:/usr/bin:/bin", "CORDON_POLICY=" + admin.dir + "/managed.toml"}
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: &syscall.Credential{Uid: id, Gid: id}}
		if out, err := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != status || !strings.Contains(string(out), want) {
			admin.Fatalf("%s: %v, want status %d and %q:\n%s", script, err, status, want, out)
		}
	}
}

func TestSystemStore(t *testing.T) {
	u := newUser(t)
	store := u.dir + "/lib/images"
	policy := fmt.Sprintf("[execution]\nsystem_images = %q\n", store)
	u.manage(policy)
	awkwardImage(t, u.project+"/awkward.tar")
	if os.Geteuid() == 0 {
		testSharing(u, store, policy)
		return
	}
	// Without root there is no sound store to be had, so this is about the refusals.
	u.fails("cordon image import --system awkward.tar", "only root")
	u.fails("cordon image snapshot --system", "only root")
	u.sh("test ! -e ../lib; mkdir -p " + store)
	u.fails("cordon run touch ran", "not to root")
	u.fails("cordon image list", "not to root")
}

func testSharing(admin *user, store, policy string) {
	as := colleague(admin)
	base := strings.TrimSpace(admin.sh("umask 077; cordon image snapshot --system --name base 2>/dev/null"))
	awkward := strings.TrimSpace(admin.sh("umask 077; cordon image import --system --name awkward awkward.tar 2>/dev/null"))
	root := func(digest string) string {
		return filepath.Join(store, "roots", strings.TrimPrefix(digest, "sha256:"))
	}

	// Users run and read the images where they are, and change nothing.
	as("cordon run --image base -- echo ran", 0, "ran")
	as("cordon run --image awkward -- /private/program --version", 0, "cordon version")
	as("cordon image use "+base[7:15]+" && cordon run --json true", 0, base)
	as("cordon image list | grep awkward", 0, "system")
	as("cordon image inspect --json base", 0, `"system": true`)
	as("cordon image verify", 0, awkward+" ok")
	as("cordon image export awkward -o a.tar && cordon image gc --json", 0, `"caches": 0`)
	as(`echo "[$(find ~/.local/share/cordon/images/blobs ~/.local/share/cordon/images/roots -type f)]"`, 0, "[]")
	as(`echo "[$(find `+store+` ! -type l -writable 2>/dev/null)]"`, 0, "[]")
	as("cordon image rm awkward", 1, "only root")
	as("cordon image rm --system --force awkward", 1, "only root")
	as("cordon image gc --system", 1, "only root")
	admin.fails("cordon run --workspace ../lib true", "could change the system image store")
	admin.fails("cordon image snapshot --system --use", "do not go with --system")

	// A user's own name comes first, and a snapshot of theirs can start from the system's.
	as(`own=$(cordon image snapshot --name awkward --add setpriv); cordon run --json --image awkward true | grep "$own"`, 0, "sha256:")
	as("cordon image rm --force awkward && cordon image use base", 0, base)

	// Whatever others could have changed is refused.
	for _, path := range []string{filepath.Dir(store), store, store + "/index.json", root(base) + "/rootfs"} {
		admin.sh("chmod g+w " + path)
		as("cordon run true", 125, path+" can be written by others")
		admin.sh("chmod g-w " + path + "; chown 54322 " + path)
		as("cordon run true", 125, path+" belongs to uid 54322")
		admin.sh("chown 0 " + path)
	}

	// Users see damage, and root repairs it.
	for _, damage := range []string{"chown 54322 " + root(awkward) + "/rootfs/open/file", "touch " + store + "/blobs/sha256/*"} {
		admin.sh(damage)
		as("cordon image verify --repair awkward", 1, "takes root and --system")
		admin.sh("cordon image verify --system --repair")
		as("cordon image verify awkward && cordon run true", 0, "ok")
	}

	// No lock that a user can take stops other users, or the rotation to another image.
	for _, path := range []string{store, store + "/roots", store + "/index.json", root(base)} {
		lock, err := flock.Lock(path, flock.Exclusive)
		must(admin, err)
		defer lock.Close()
	}
	as("ls "+store+"/tmp", 2, "denied")
	as("timeout 60 cordon run true", 0, "")
	admin.sh("timeout 60 cordon image import --system awkward.tar; timeout 60 cordon image verify --system; timeout 60 cordon image gc --system")
	admin.manage(policy + fmt.Sprintf("image = %q\n", awkward))
	as("cordon run --json /private/program --version", 0, awkward)
	admin.fails("timeout 60 cordon image rm --system awkward", "pinned by")
	admin.fails("timeout 60 cordon image rm --system base", "in use")
	admin.sh("timeout 60 cordon image rm --system --force base; test ! -e " + root(base))
	as("cordon run --image base true", 125, "no such image")
}
