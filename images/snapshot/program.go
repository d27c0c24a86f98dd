package snapshot

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var errMissing = errors.New("no such program on PATH")

// location is where a program really is, and where its directory goes in the image's PATH.
type location struct {
	path string
	rank rank
}

// rank orders PATH. Each host directory leaves room for the versions that its shims select.
type rank int

const (
	unlisted rank = 0
	offPath  rank = math.MaxInt32
)

func rankOf(pathIndex int) rank { return rank(pathIndex+1) << 10 }

// locate finds the program that the host's shell would end up running for name.
func (h *host) locate(name string) (location, error) {
	if name == "" || strings.Contains(name, "/") {
		return location{}, errMissing
	}
	for i, dir := range h.path {
		path := filepath.Join(dir, name)
		if !isExecutable(path) {
			continue
		}
		if _, _, err := h.reach(path); errors.Is(err, errWorkspace) {
			continue
		}
		at, err := h.unshim(location{path: path, rank: rankOf(i)})
		if !errors.Is(err, errMissing) {
			return at, err
		}
	}
	return location{}, fmt.Errorf("%w outside the workspace; install it, or give its path", errMissing)
}

// tools plans those of the named programs that this machine has.
func (g *group) tools(names string) {
	for _, name := range strings.Fields(names) {
		if at, err := g.locate(name); err == nil {
			_ = g.program(at)
		}
	}
}

// program plans a host program and all that it needs to run. A toolchain gets a layer of its own.
func (g *group) program(at location) error {
	actual, _, err := g.reach(at.path)
	if err != nil {
		return err
	}
	f, _, err := openRegular(os.OpenFile, actual)
	if err != nil {
		return err
	}
	_ = f.Close()
	if holdsKey(actual, head(actual, sniffSize)) {
		return errPrivate
	}
	for _, toolchain := range []func(location, string) (bool, error){g.golang, g.python, g.node, g.corepack, g.compiler, g.rust} {
		if ok, err := toolchain(at, actual); ok || err != nil {
			return err
		}
	}
	if g != g.groups[baseLayer] {
		g.runtimeFiles(at, actual)
	}
	return g.executable(at)
}

// executable plans one file with its libraries or its interpreter.
func (g *group) executable(at location) error {
	actual, err := g.file(at.path)
	if err != nil {
		return err
	}
	if isExecutable(actual) && !strings.Contains(filepath.Base(at.path), ".so") {
		g.expose(at)
	}
	return g.needs(actual)
}

func (g *group) needs(actual string) error {
	if g.object(actual) != nil {
		return g.libraries(actual, nil)
	}
	return g.interpreter(actual)
}

// runtimeFiles plans what a program that is no known toolchain conventionally keeps beside itself.
func (g *group) runtimeFiles(at location, actual string) {
	name, prefix := filepath.Base(actual), prefixOf(actual)
	if root := g.packageRoot(actual); root != "" {
		g.add(root)
		g.tools("node")
		return
	}
	if filepath.Base(filepath.Dir(actual)) != "bin" {
		return
	}
	managed := filepath.Base(filepath.Dir(prefix)) == "versions" || filepath.Base(prefixOf(prefix)) == "installs"
	if managed && !isDir(prefix+"/lib/node_modules") && len(glob(prefix, "lib/python*")) == 0 || isFile(prefix+"/lib/modules") && isFile(prefix+"/release") {
		// A version manager's installation, or a Java runtime.
		g.group("runtime "+prefix).addExcept(prefix, without("share/doc", "share/man", "share/ri", "man", "lib/src.zip"))
		return
	}
	if prefix == g.home+"/.local" {
		g.userPackages(actual)
	}
	if !installed(actual) && !withinAny(actual, "/opt") {
		return
	}
	for _, n := range []string{filepath.Base(at.path), strings.TrimRight(name, "0123456789.-")} {
		if n == "" || strings.ContainsAny(n, `*?[\`) {
			continue
		}
		for _, dir := range glob(prefix, "share/"+n, "share/"+n+"-[0-9]*", "lib/"+n, "lib64/"+n, "libexec/"+n, "lib/*-linux-*/"+n) {
			if isDir(dir) {
				g.addExcept(dir, without("Help", "doc", "*/doc"))
			}
		}
	}
	switch {
	case matches(name, "perl", "perl5*"):
		g.add(glob(prefix, "lib/*-linux-*/perl-base", "lib/*-linux-*/perl5", "lib*/perl5", "share/perl5", "share/perl/*", "lib/*-linux-*/perl/*")...)
	case matches(name, "file"):
		g.add(glob(prefix, "share/misc/magic*")...)
	}
}

// knownInterpreters are all that a workspace's script may ask for.
var knownInterpreters = []string{
	"sh", "bash", "dash", "zsh", "ksh", "env", "awk", "gawk", "sed", "make", "perl", "ruby", "node", "php", "lua",
	"python", "python[23]", "python[23].[0-9]", "python3.[0-9][0-9]",
}

// interpreter plans what a script's first line names, looking through env.
func (g *group) interpreter(script string) error {
	words := shebang(script)
	if len(words) == 0 || g.scanned[script] {
		return nil
	}
	g.scanned[script] = true
	fail := func(name string, err error) error {
		return fmt.Errorf("%s needs the interpreter %q: %w", script, name, err)
	}
	untrusted := g.inWorkspace(script)
	errUnknown := errors.New("a script in the workspace may ask only for a common, installed one; name the interpreter yourself, and run the script from the workspace")

	first, name := words[0], filepath.Base(words[0])
	_, _, err := g.reach(first)
	switch v, isPython := g.interpreterBehind(first); {
	case isPython && (err != nil || untrusted && !slices.Contains(standardBins, filepath.Dir(first))):
		g.virtualenv(v)
		return nil //nolint:nilerr // the virtualenv supplies what could not be reached
	case untrusted && (first != filepath.Clean(first) || !slices.Contains(standardBins, filepath.Dir(first)) || !matches(name, knownInterpreters...)):
		return fail(first, errUnknown)
	}
	at, err := g.unshim(location{path: first})
	if err == nil {
		err = g.program(at)
	}
	if err != nil {
		return fail(first, err)
	}
	if at.path != first { // a shim, which cannot work inside
		g.generate(first, forwarder(at.path))
	}
	if name != "env" {
		return nil
	}
	name = envCommand(words[1:])
	switch {
	case name == "":
		return nil
	case untrusted && !matches(name, knownInterpreters...):
		err = errUnknown
	case filepath.IsAbs(name):
		err = g.program(location{path: name})
	default:
		if at, err = g.locate(name); err == nil {
			err = g.program(at)
		}
	}
	if err != nil {
		return fail(name, err)
	}
	return nil
}

// shebang splits a script's first line.
func shebang(actual string) []string {
	lines := strings.Split(string(head(actual, 1024)), "\n")
	line, ok := strings.CutPrefix(lines[0], "#!")
	if !ok {
		return nil
	}
	// pip and uv write this polyglot when the interpreter's path does not fit the first line.
	if len(lines) > 1 && strings.HasPrefix(lines[1], "'''exec' ") {
		path, _, _ := strings.Cut(strings.TrimPrefix(lines[1], "'''exec' "), ` "$0"`)
		if path = strings.Trim(path, `"'`); filepath.IsAbs(path) {
			return []string{path}
		}
	}
	return strings.Fields(line)
}

// envCommand finds the command among env's arguments.
func envCommand(args []string) string {
	for i := 0; i < len(args); i++ {
		switch arg := strings.TrimPrefix(args[i], "-S"); {
		case arg == "-u" || arg == "-C":
			i++
		case arg != "" && arg[0] != '-' && !strings.Contains(arg, "="):
			return arg
		}
	}
	return ""
}

// forwarder is a script that runs a command with its own arguments.
func forwarder(command ...string) []byte {
	text := "#!/bin/sh\nexec"
	for _, word := range command {
		text += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return []byte(text + " \"$@\"\n")
}
