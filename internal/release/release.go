// Package release names this build of Cordon, and orders versions.
package release

import (
	"fmt"

	"golang.org/x/mod/semver"
)

// Version is this build's version. `make dist VERSION=...` sets another.
var Version = "0.1.0"

// Valid reports whether version is a semantic version in full, such as 1.2.0 or 1.2.0-rc.1, without build metadata.
func Valid(version string) bool { return semver.Canonical("v"+version) == "v"+version }

// Older reports whether a comes before b. What is no version comes before every version.
func Older(a, b string) bool { return semver.Compare("v"+a, "v"+b) < 0 }

// Incomplete is the error of an action that failed for want of one of Cordon's programs.
func Incomplete(action string, err error) error {
	return fmt.Errorf("%s: %w; install all of Cordon's programs in one directory (go build -o DIR ./cmd/...)", action, err)
}
