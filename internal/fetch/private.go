package fetch

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/module"

	"cordon/internal/deps"
	"cordon/internal/rootfile"
	"cordon/policy"
)

// elsewhere reports whether a lockfile or a setting names a source other than a public registry.
// Such a package's name may be a secret, so no public registry is asked for it.
func elsewhere(source string) bool {
	return strings.Contains(source, "://") && !policy.PublicRegistry(source)
}

// fromFitting is fromAny without the public registries if the package is private.
func fromFitting(registries []string, private bool, key string, try func(registry string) error) error {
	if private {
		if registries = slices.DeleteFunc(slices.Clone(registries), policy.PublicRegistry); len(registries) == 0 {
			return failf("it comes from a registry of its own, so the public one is not told its name; add that registry to %s", key)
		}
	}
	return fromAny(registries, key, try)
}

// privateModules follows the go command's own settings.
func privateModules() func(path string) bool {
	patterns := cmp.Or(deps.GoSetting("GONOPROXY"), deps.GoSetting("GOPRIVATE"))
	first, _, _ := strings.Cut(strings.ReplaceAll(deps.GoSetting("GOPROXY"), "|", ","), ",")
	return func(path string) bool { return elsewhere(first) || module.MatchPrefixPatterns(patterns, path) }
}

var (
	npmRegistryLine = regexp.MustCompile(`(?m)^\s*(?:(@[^:\s]+):)?registry\s*=\s*["']?([^"'\s]+)`)
	indexURLLine    = regexp.MustCompile(`(?m)^\s*(?:-i|--index-url)[=\s]*["']?([^"'\s]+)`)
)

// npmSources maps each scope, and "" for the rest, to the registry that npm would use. A lockfile need not say.
func (f *fetcher) npmSources(lockfile string) map[string]string {
	user, _ := rootfile.ReadPath(filepath.Join(os.Getenv("HOME"), ".npmrc"), 1<<20) // either may be absent
	project, _ := rootfile.Read(f.root, filepath.Join(filepath.Dir(lockfile), ".npmrc"), 1<<20)
	sources := map[string]string{}
	for _, match := range npmRegistryLine.FindAllStringSubmatch(string(user)+"\n"+string(project), -1) {
		sources[match[1]] = match[2]
	}
	return sources
}
