package policy

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"cordon/internal/linkpath"
)

// Sources names everything that Load takes into account. Every field is optional.
type Sources struct {
	ManagedDir    string // holds policy.toml and policy.d/*.toml, each optional
	ManagedFile   string // $CORDON_POLICY; must be absolute and exist when set
	UserFile      string // need not exist
	Workspace     string // canonical root, whose .cordon/*.toml is the project layer
	TrustedDigest string // the project digest that the user granted for this workspace
	TrustedRules  string // the project's RulesDigest at that grant
	PinnedImage   string // digest from `cordon image use`; wins over UserFile
	AutoImage     string // digest pinned by a first run; used only if no layer names an image
	Flags         Flags

	MachineMemoryMB int64 // the default limit is half of it
	MachineCPUs     int   // the default limit is all of them
}

// Flags holds the user's choices for one call. A zero field is unset.
type Flags struct {
	Engine   string // "host" chooses that mode, and any other the mode "container"
	Image    string // a digest; the caller resolves names
	MemoryMB int64
	CPUs     float64
	Pids     int64
	Timeout  time.Duration
	PassEnv  []string // each `-e NAME` without a value

	Model, Mode         string // the agent's
	FastModel           string
	MaxTurns, MaxTokens int64
	DocsModel           string
	CaptureDocs         bool
}

// Load reads and merges the layers. It returns no policy at all if a managed,
// user or trusted project file is unusable, or if a flag exceeds a ceiling.
// Project files that are not trusted never make it fail.
func Load(src Sources) (*Policy, error) {
	m := merger{src: src, policy: new(Policy)}
	var err error
	if m.managed, err = readManaged(src); err != nil {
		return nil, err
	}
	if src.UserFile != "" {
		if m.user, err = readLayer(LayerUser, src.UserFile, src.Workspace, true); err != nil {
			return nil, err
		}
	}
	if m.flags, err = flagLayer(src.Flags); err != nil {
		return nil, err
	}
	if err := m.merge(); err != nil {
		return nil, err
	}
	return m.policy, nil
}

// readManaged reads on after a failure, since a later file may hold its cause.
func readManaged(src Sources) ([]*layer, error) {
	var layers []*layer
	var failures []error
	add := func(file string, optional bool) error {
		l, err := readLayer(LayerManaged, file, src.Workspace, optional)
		if l != nil {
			layers = append(layers, l)
		}
		return err
	}
	if src.ManagedDir != "" {
		failures = append(failures, add(filepath.Join(src.ManagedDir, "policy.toml"), true))
		files, err := dropIns(filepath.Join(src.ManagedDir, "policy.d"), src.Workspace)
		failures = append(failures, err)
		for _, file := range files {
			failures = append(failures, add(file, false))
		}
	}
	if src.ManagedFile != "" {
		spellOut(layers)
		if !filepath.IsAbs(src.ManagedFile) {
			failures = append(failures, fmt.Errorf("CORDON_POLICY is %q, which would move with the current directory; set it to an absolute path", src.ManagedFile))
		} else if err := add(src.ManagedFile, false); err != nil {
			failures = append(failures, fmt.Errorf("CORDON_POLICY: %w", err))
		}
	}
	return layers, rootCause(failures)
}

// dropIns lists the policy files in dir, sorted by name.
func dropIns(dir, workspace string) ([]string, error) {
	links, err := checkLocation(LayerManaged, dir, workspace)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, unlessAbsent(LayerManaged, dir, links, true, err)
	}
	var files []string
	for _, entry := range entries {
		if isTOML(entry.Name()) {
			files = append(files, filepath.Join(dir, entry.Name()))
		}
	}
	return files, nil
}

// isTOML matches as a shell's *.toml does, which leaves out editors' lock files.
func isTOML(name string) bool {
	return strings.HasSuffix(name, ".toml") && !strings.HasPrefix(name, ".")
}

// readLayer returns nil for an optional file that does not exist.
func readLayer(kind, file, workspace string, optional bool) (*layer, error) {
	links, err := checkLocation(kind, file, workspace)
	if err != nil {
		return nil, err
	}
	data, err := readRegular(os.OpenFile, file)
	if err != nil {
		return nil, unlessAbsent(kind, file, links, optional, err)
	}
	return parseLayer(kind, file, data)
}

// checkLocation refuses a path that a step could create, change or redirect, and
// returns the symbolic links on the way to it.
func checkLocation(kind, path, workspace string) ([]string, error) {
	if !filepath.IsAbs(path) {
		return nil, fmt.Errorf("%s policy %s would move with the current directory; name it by an absolute path", kind, path)
	}
	resolved, links, err := linkpath.Resolve(path)
	if err != nil {
		return nil, unreadable(kind, path, err)
	}
	if inside := linkpath.FirstWithin(workspace, append(links, resolved)); inside != "" {
		return nil, fmt.Errorf("%s policy %s could be changed by a step, because %s is inside the workspace %s; move it out, or choose another directory with --workspace",
			kind, path, inside, workspace)
	}
	return links, nil
}

// unlessAbsent explains a failed read, or returns nil if an optional path is
// simply not there. A dangling link is a policy that went missing.
func unlessAbsent(kind, path string, links []string, optional bool, err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return unreadable(kind, path, err)
	}
	for _, link := range links {
		if _, err := os.Stat(link); err != nil {
			return fmt.Errorf("read %s policy %s: the symbolic link %s leads nowhere; restore its target or remove the link", kind, path, link)
		}
	}
	if optional {
		return nil
	}
	return unreadable(kind, path, err)
}

func unreadable(kind, path string, err error) error {
	fix := "fix or remove it"
	if kind == LayerManaged {
		fix = "nothing runs without it, so ask your administrator to repair it"
	}
	return fmt.Errorf("read %s policy %s: %w; %s", kind, path, withoutPath(err), fix)
}

// withoutPath drops the operation and path from an error whose caller names them.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

var errNotRegular = errors.New("not a regular file")

// readRegular reads a bounded regular file. O_NONBLOCK keeps a FIFO from hanging the open.
func readRegular(open func(string, int, fs.FileMode) (*os.File, error), name string) ([]byte, error) {
	f, err := open(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errNotRegular
	}
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("larger than the limit of %d KiB", maxFileSize>>10)
	}
	return data, nil
}

// Check reports a value that no policy would take, as opposed to one above a ceiling. It leaves out Image, which may still be a name.
func (f Flags) Check() error {
	f.Image = ""
	_, err := flagLayer(f)
	return err
}

// flagLayer checks the flags by the rules for the keys that they stand for.
func flagLayer(f Flags) (*layer, error) {
	l := &layer{kind: LayerFlag, values: map[string]any{}}
	if f.Engine == modeHost {
		l.values[keyMode], f.Engine = modeHost, ""
	} else if f.Engine != "" {
		l.values[keyMode] = modeContainer
	}
	var names []any
	for _, name := range f.PassEnv {
		names = append(names, name)
	}
	for _, flag := range []struct {
		key   string
		set   bool
		value any
	}{
		{keyEngine, f.Engine != "", f.Engine},
		{keyImage, f.Image != "", f.Image},
		{keyMemory, f.MemoryMB != 0, f.MemoryMB},
		{keyCPUs, f.CPUs != 0, f.CPUs},
		{keyPids, f.Pids != 0, f.Pids},
		{keyTimeout, f.Timeout != 0, f.Timeout.String()},
		{keyPassEnv, len(names) > 0, names},
		{keyModel, f.Model != "", f.Model},
		{keyFastModel, f.FastModel != "", f.FastModel},
		{keyAgentMode, f.Mode != "", f.Mode},
		{keyMaxTurns, f.MaxTurns != 0, f.MaxTurns},
		{keyDocsModel, f.DocsModel != "", f.DocsModel},
		{keyDocsAfterRun, f.CaptureDocs, true},
		{keyMaxTokens, f.MaxTokens != 0, f.MaxTokens},
	} {
		if !flag.set {
			continue
		}
		k := keys[keyIndex(flag.key)]
		value, _, err := k.read(flag.value)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", k.flag, err)
		}
		l.values[k.name] = value
	}
	return l, nil
}
