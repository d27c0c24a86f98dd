package fetch

import (
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// pythonTarget says which of a release's files a step may need. A lockfile has them for every platform.
type pythonTarget struct {
	minor int // of CPython 3, or 0 for any
	every bool
}

var (
	versionFlag  = regexp.MustCompile(`^3\.(\d\d?)(\.\d+)?$`)
	versionFiles = []struct {
		name    string
		pattern *regexp.Regexp
	}{
		{".venv/pyvenv.cfg", regexp.MustCompile(`(?m)^version(?:_info)? *= *3\.(\d\d?)\b`)},
		{"venv/pyvenv.cfg", regexp.MustCompile(`(?m)^version(?:_info)? *= *3\.(\d\d?)\b`)},
		{".python-version", regexp.MustCompile(`^\s*(?:cpython[-@])?3\.(\d\d?)\b`)},
	}
)

// IsPythonVersion reports whether s can be Options.Python.
func IsPythonVersion(s string) bool { return versionFlag.MatchString(s) }

// target finds the Python version for a lockfile: the option, else the nearest file that names one.
func (f *fetcher) target(lockfile string) pythonTarget {
	if f.EveryWheel {
		return pythonTarget{every: true}
	}
	match := versionFlag.FindStringSubmatch(f.Python)
	for dir := lockfile; match == nil && dir != "."; {
		dir = filepath.Dir(dir)
		for _, file := range versionFiles {
			if data, err := f.readFile(filepath.Join(dir, file.name), 1<<20); err == nil && match == nil {
				match = file.pattern.FindStringSubmatch(string(data))
			}
		}
	}
	if match == nil {
		return pythonTarget{}
	}
	minor, _ := strconv.Atoi(match[1]) // the patterns admit only digits
	return pythonTarget{minor: minor}
}

// choose returns the wheels that suit, or the source archives if none does.
func (t pythonTarget) choose(files []distribution) []distribution {
	var wheels, sources []distribution
	for _, d := range files {
		if !strings.HasSuffix(d.name, ".whl") {
			sources = append(sources, d)
		} else if t.suits(d.name) {
			wheels = append(wheels, d)
		}
	}
	if t.every || len(wheels) == 0 {
		return append(wheels, sources...)
	}
	return wheels
}

// satisfied reports whether the index can have nothing that a step would need beyond these files.
func (t pythonTarget) satisfied(held []distribution) bool {
	return !t.every && slices.ContainsFunc(held, func(d distribution) bool {
		return t.suits(d.name) && (t.minor > 0 || strings.HasSuffix(d.name, "-none-any.whl"))
	})
}

// suits reads the tags at the end of a wheel's name: interpreter, ABI and platform.
func (t pythonTarget) suits(name string) bool {
	stem, isWheel := strings.CutSuffix(name, ".whl")
	parts := strings.Split(stem, "-")
	if !isWheel || len(parts) < 5 {
		return false
	}
	tags := parts[len(parts)-3:]
	machine := map[string]string{"amd64": "_x86_64", "arm64": "_aarch64"}[runtime.GOARCH]
	platform := func(tag string) bool {
		return tag == "any" || strings.HasSuffix(tag, machine) && strings.Contains(tag, "linux") && (t.every || !strings.HasPrefix(tag, "musl"))
	}
	interpreter := func(tag string) bool {
		minor, err := strconv.Atoi(strings.TrimPrefix(tag, "cp3"))
		stable := slices.Contains(strings.Split(tags[1], "."), "abi3")
		return t.every || strings.HasPrefix(tag, "py3") ||
			err == nil && (stable || !strings.HasSuffix(tags[1], "t")) && (t.minor == 0 || minor == t.minor || stable && minor < t.minor)
	}
	return slices.ContainsFunc(strings.Split(tags[2], "."), platform) && slices.ContainsFunc(strings.Split(tags[0], "."), interpreter)
}
