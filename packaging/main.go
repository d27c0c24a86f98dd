// Command packaging builds Cordon's release files: a tarball for each platform, a Debian package
// for each Linux one, and their checksums. Run it from the top of the repository, as `make dist` does.
//
// The same sources, Go version and time give the same bytes on any machine.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"cordon/internal/release"
)

const allPlatforms = "linux/amd64 linux/arm64 darwin/amd64 darwin/arm64"

// edition is what all the files of one release have in common.
type edition struct {
	version string
	time    time.Time
}

func main() {
	out := flag.String("out", "dist", "write to this directory")
	version := flag.String("version", release.Version, "give the programs this version")
	platforms := flag.String("platforms", allPlatforms, "build for these")
	flag.Parse()
	if err := run(*out, *version, strings.Fields(*platforms)); err != nil {
		fmt.Fprintln(os.Stderr, "packaging:", err)
		os.Exit(1)
	}
}

func run(out, version string, platforms []string) error {
	if !release.Valid(version) {
		return fmt.Errorf("%q is not a version; write three numbers, as in 1.2.0 or 1.2.0-rc.1", version)
	}
	known := strings.Fields(allPlatforms)
	if len(platforms) == 0 || slices.ContainsFunc(platforms, func(p string) bool { return !slices.Contains(known, p) }) {
		return fmt.Errorf("cannot build for %q; choose among %s", platforms, allPlatforms)
	}
	when, err := sourceTime()
	if err != nil {
		return err
	}
	e, results := edition{version, when}, map[string][]byte{}
	for _, platform := range platforms {
		fmt.Fprintln(os.Stderr, "building for", platform)
		if err := e.build(platform, results); err != nil {
			return fmt.Errorf("build for %s: %w", platform, err)
		}
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, name := range slices.Sorted(maps.Keys(results)) {
		if err := os.WriteFile(filepath.Join(out, name), results[name], 0o644); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(results[name]), name)
	}
	fmt.Printf("%s", sums)
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o644)
}

// build adds one platform's files to results.
func (e edition) build(platform string, results map[string][]byte) error {
	system, arch, _ := strings.Cut(platform, "/")
	programs, err := e.compile(system, arch)
	if err != nil {
		return err
	}
	shared, err := e.shared()
	if err != nil {
		return err
	}
	if shared["doc/cordon/THIRD_PARTY_LICENSES"], err = licences(system, arch); err != nil {
		return err
	}
	name, tarball := fmt.Sprintf("cordon-%s-%s-%s", e.version, system, arch), tree{}
	tarball.add(name+"/bin", programs)
	tarball.add(name+"/share", shared)
	if results[name+".tar.gz"], err = tarball.archive("", e.time); err != nil || system != "linux" {
		return err
	}
	results[fmt.Sprintf("cordon_%s_%s.deb", e.version, arch)], err = e.debian(arch, programs, shared)
	return err
}

// sourceTime is the time of every file: SOURCE_DATE_EPOCH, else that of the last commit.
func sourceTime() (time.Time, error) {
	text := os.Getenv("SOURCE_DATE_EPOCH")
	var gitErr error
	if text == "" {
		var out []byte
		out, gitErr = exec.Command("git", "log", "-1", "--no-show-signature", "--format=%ct").Output()
		text = strings.TrimSpace(string(out))
	}
	seconds, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return time.Time{}, fmt.Errorf("find the time of the sources: %w; set SOURCE_DATE_EPOCH to seconds since 1970", errors.Join(gitErr, err))
	}
	return time.Unix(int64(seconds), 0).UTC(), nil
}
