//go:build linux

package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"syscall"
	"time"

	"cordon/internal/durable"
)

const stagedFiles = 50_000

// plantTree makes the large workspace, unless it is there.
func (l *lab) plantTree() error {
	if _, err := os.Stat(l.path("tree")); err == nil {
		return nil
	}
	random := rand.NewChaCha8([32]byte{})
	for i := range stagedFiles {
		dir, data := l.path(fmt.Sprintf("tree/%d/%d", i/1000, i/20)), make([]byte, 256<<(i%7))
		_, _ = random.Read(data)
		if err := errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(fmt.Sprintf("%s/%d.go", dir, i), data, 0o644)); err != nil {
			return err
		}
	}
	// The index is real, but no object is stored, so that cp has no more files to copy than Cordon has.
	return l.prepare(`cd "$1" && git init -q && printf '*.o\n*.tmp\nbuild/\n/dist\n' > .gitignore &&
		git ls-files -oz | git update-index --add --info-only -z --stdin`, l.path("tree"))
}

// stage times a whole staged step, which copies, hashes and afterwards scans the workspace, against a copy alone.
func (l *lab) stage() ([]row, error) {
	if err := l.plantTree(); err != nil {
		return nil, err
	}
	const ours, theirs = "run --stage -- true, 50,000 files", "cp -a"
	samples := map[string][]time.Duration{}
	commands := [][]string{{ours, "cordon", "run", "--image", l.image, "--stage=new", "--", "true"}, {theirs, "cp", "-a", ".", "../copy"}}
	for round := range 8 {
		for i := range commands {
			c := commands[(i+round)%len(commands)]
			// Nothing is removed meanwhile, since ext4 is slow to reuse an inode that was just freed.
			if c[0] == theirs {
				c[4] = fmt.Sprint("../copy", round)
			}
			if err := durable.RemoveAll(l.path("home/cache")); err != nil { // no sum is known
				return nil, err
			}
			syscall.Sync()
			start := time.Now()
			if _, err := output(l.command("tree", "home", c[1], c[2:]...)); err != nil {
				return nil, err
			}
			samples[c[0]] = append(samples[c[0]], time.Since(start))
		}
	}
	times := medians(samples)
	cloned, err := l.reflinks()
	return append([]row{{ours, theirs, times[ours], times[theirs], "ms", 1}}, cloned...), err
}

// reflinks measures the space that a stage takes on XFS, in a mount namespace of its own.
func (l *lab) reflinks() ([]row, error) {
	if _, err := exec.LookPath("mkfs.xfs"); err != nil || l.user == nil {
		fmt.Fprintln(os.Stderr, "skipped reflinks: they need root and mkfs.xfs")
		return nil, nil //nolint:nilerr // like any peer that is not installed
	}
	printed, err := output(exec.Command("unshare", "--mount", "sh", "-ec", `cd "$1"; truncate -s 2G xfs.img; mkfs.xfs -q xfs.img; mkdir xfs; mount -o loop xfs.img xfs
		mkdir xfs/p; cd xfs/p; export CORDON_HOME="$1/xfs/home"; "$1/bin/cordon" run true
		for i in $(seq 100); do head -c 4M /dev/urandom > "$i"; done
		used() { sync -f .; df -k --output=used . | tail -n 1; }
		before=$(used); "$1/bin/cordon" run --stage true; staged=$(used); cp -a --reflink=never . ../copy
		echo $((staged - before)) $(($(used) - staged))`, "sh", l.dir))
	var staged, copied float64
	if err == nil {
		_, err = fmt.Sscan(printed, &staged, &copied)
	}
	return []row{{"a stage of 400 MiB on XFS", "a full copy", staged / 1024, copied / 1024, "MiB", 0.05}}, err
}
