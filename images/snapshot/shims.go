package snapshot

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// envManagers are the version managers of rbenv's design, by their version file.
var envManagers = map[string]string{"pyenv": ".python-version", "rbenv": ".ruby-version", "nodenv": ".node-version", "goenv": ".go-version"}

// unshim replaces a version manager's shim with the program that it would run.
// It fails with errMissing where the shim would go on to search PATH.
func (h *host) unshim(at location) (location, error) {
	name, dir := filepath.Base(at.path), filepath.Dir(at.path)
	actual, root := canonical(at.path), filepath.Dir(dir)
	var bins []string
	var err error
	switch target := filepath.Base(actual); {
	case target == "ccache" && name != target:
	case target == "volta-shim":
		bins, err = h.volta(root, name)
	case name != "rustup" && matches(name, "cargo*", "rust*", "clippy-driver") && sameFile(actual, dir+"/rustup"):
		bins, err = h.rustup()
	case filepath.Base(dir) != "shims":
		return at, nil
	case isDir(root + "/installs"):
		bins, err = h.toolVersions(root, name, target == "mise")
	default:
		manager := envManager(string(head(actual, 1024)))
		if manager == "" {
			return at, nil
		}
		bins, err = h.envVersions(manager, root)
	}
	if err != nil {
		return location{}, err
	}
	for i, bin := range bins {
		if path := filepath.Join(bin, name); isExecutable(path) {
			if at.rank != unlisted && at.rank != offPath {
				at.rank += rank(i)
			}
			return location{path: path, rank: at.rank}, nil
		}
	}
	return location{}, fmt.Errorf("%w: %s is a shim, and no selected version has it", errMissing, at.path)
}

func envManager(shim string) string {
	for manager := range envManagers {
		if strings.Contains(shim, strings.ToUpper(manager)+"_ROOT") {
			return manager
		}
	}
	return ""
}

// envVersions lists the bin directories that pyenv or one of its kin selects.
func (h *host) envVersions(manager, root string) (bins []string, err error) {
	versions := strings.FieldsFunc(h.vars[strings.ToUpper(manager)+"_VERSION"], func(r rune) bool { return r == ':' })
	var files []string
	for _, dir := range h.upward() {
		files = append(files, filepath.Join(dir, envManagers[manager]))
	}
	for _, file := range append(files, root+"/version") {
		if len(versions) == 0 {
			versions = slices.Concat(lines(h.read(file))...)
		}
	}
	for _, v := range versions {
		if v == "system" {
			break
		}
		dir := cmp.Or(pickVersion(root+"/versions", v), pickVersion(root+"/versions", strings.TrimPrefix(strings.TrimPrefix(v, "python-"), "ruby-")))
		if dir == "" {
			return nil, notInstalled(manager, v)
		}
		bins = append(bins, dir+"/bin")
	}
	return bins, nil
}

func notInstalled(manager, version string) error {
	return fmt.Errorf("%s selects version %q here, which is not installed; install it, or select another", manager, version)
}

// lines splits text into the words of each line, without comments.
func lines(text string) (words [][]string) {
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		if fields := strings.Fields(line); len(fields) > 0 {
			words = append(words, fields)
		}
	}
	return words
}

func plainName(name string) bool {
	return name != "" && name != "." && name != ".." && !strings.ContainsAny(name, "/\x00")
}

// pickVersion returns the installation in dir that is version, or else the newest that version starts.
// The result comes from a listing of dir, so untrusted text never becomes a path.
func pickVersion(dir, version string) (best string) {
	for _, path := range glob(dir, "*") {
		name := filepath.Base(path)
		if name == version {
			return path
		}
		rest, ok := strings.CutPrefix(name, strings.TrimPrefix(version, "v"))
		ok = ok && version != "" && (rest == "" || rest[0] == '.' && strings.Trim(rest, "0123456789.") == "")
		if (ok || version == "latest") && compareNatural(path, best) > 0 {
			best = path
		}
	}
	return best
}

// toolVersions lists the bin directories that asdf or mise selects for the tools that have the program.
func (h *host) toolVersions(root, program string, mise bool) (bins []string, err error) {
	manager, layouts := "asdf", []string{"bin", "go/bin", "."}
	if mise {
		manager = "mise"
	}
	for _, installs := range glob(root, "installs/*") {
		provides := slices.ContainsFunc(glob(installs, "*"), func(dir string) bool {
			return slices.ContainsFunc(layouts, func(bin string) bool { return isExecutable(filepath.Join(dir, bin, program)) })
		})
		if !provides {
			continue
		}
		for _, v := range h.selected(manager, filepath.Base(installs)) {
			if v == "system" {
				break
			}
			dir := pickVersion(installs, v)
			if dir == "" {
				return nil, notInstalled(manager, v)
			}
			for _, bin := range layouts {
				bins = append(bins, filepath.Join(dir, bin))
			}
		}
	}
	return bins, nil
}

// selected reads which versions of a tool apply in the current directory.
func (h *host) selected(manager, tool string) []string {
	if v := h.vars[strings.ToUpper(manager+"_"+strings.ReplaceAll(tool, "-", "_"))+"_VERSION"]; v != "" {
		return strings.Fields(v)
	}
	names := []string{".tool-versions"}
	if manager == "mise" {
		names = []string{"mise.local.toml", ".mise.local.toml", "mise.toml", ".mise.toml", ".config/mise.toml", ".config/mise/config.toml", ".tool-versions"}
	}
	var files []string
	for _, dir := range append(h.upward(), h.home) {
		for _, name := range names {
			files = append(files, filepath.Join("/", dir, name))
		}
	}
	if manager == "mise" {
		files = append(files, h.dirVar("XDG_CONFIG_HOME", ".config")+"/mise/config.toml")
	}
	alias := map[string]string{"node": "nodejs", "go": "golang"}[tool]
	for _, file := range files {
		tools := map[string][]string{}
		if filepath.Ext(file) == ".toml" {
			var config struct{ Tools map[string]any }
			_, _ = toml.Decode(h.read(file), &config) // a malformed file selects nothing
			for name, value := range config.Tools {
				tools[name] = miseVersions(value)
			}
		} else {
			for _, words := range lines(h.read(file)) {
				tools[words[0]] = words[1:]
			}
		}
		if versions := slices.Concat(tools[tool], tools[alias]); len(versions) > 0 {
			return versions
		}
	}
	return nil
}

func miseVersions(value any) (versions []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case map[string]any:
		return miseVersions(value["version"])
	case []any:
		for _, item := range value {
			versions = append(versions, miseVersions(item)...)
		}
	}
	return versions
}

// volta lists the bin directories that Volta selects.
func (h *host) volta(root, program string) (bins []string, err error) {
	var user struct {
		Node       struct{ Runtime, Npm string }
		Yarn, Pnpm string
	}
	_ = json.Unmarshal([]byte(h.read(root+"/tools/user/platform.json")), &user)
	var project map[string]string
	for _, dir := range h.upward() {
		if project == nil {
			project = h.packageJSON(dir).Volta
		}
	}
	for _, tool := range [][2]string{{"npm", user.Node.Npm}, {"yarn", user.Yarn}, {"pnpm", user.Pnpm}, {"node", user.Node.Runtime}} {
		version := cmp.Or(project[tool[0]], tool[1])
		if dir := pickVersion(root+"/tools/image/"+tool[0], version); dir != "" {
			bins = append(bins, dir+"/bin")
		} else if version != "" && tool[0] == program {
			return nil, notInstalled("Volta", version)
		}
	}
	return append(bins, glob(root, "tools/image/packages/*/bin", "tools/image/packages/@*/*/bin")...), nil
}
