package deps

import (
	"bytes"
	"cmp"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// npm's cache is addressed by content, so a package's hash is also the proof of knowing it.
var npm = ecosystem{
	name:      NPM,
	lockfiles: []string{"package-lock.json"},
	source: func() string {
		return filepath.Join(cmp.Or(os.Getenv("npm_config_cache"), os.Getenv("NPM_CONFIG_CACHE"), underHome(".npm")), "_cacache/content-v2")
	},
	packages: npmPackages,
	arrange:  arrangeNPM,
	links: func(files fs.FS) map[string]string {
		names, _ := fs.Glob(files, "sha512/*/*/*")
		links := map[string]string{}
		for _, name := range names {
			links["npm/_cacache/content-v2/"+name] = name
		}
		names, _ = fs.Glob(files, "index-v5/*/*/*")
		for _, name := range names {
			links["npm/_cacache/"+name] = name
		}
		return links
	},
}

type npmEntry struct {
	Integrity string `json:"integrity"`
}

func npmPackages(_ string, lockfile []byte) (all []pkg) {
	var lock struct {
		Packages map[string]npmEntry `json:"packages"`
	}
	if json.Unmarshal(bytes.TrimPrefix(lockfile, []byte("\ufeff")), &lock) != nil {
		return nil
	}
	for _, entry := range lock.Packages {
		for _, sum := range npmHashes(entry.Integrity) {
			all = append(all, pkg{[]string{cachePath("sha512", sum)}, func() bool { return true }, ""})
		}
	}
	return all
}

func npmHashes(integrity string) (sums [][]byte) {
	for field := range strings.FieldsSeq(integrity) {
		encoded, _ := strings.CutPrefix(field, "sha512-")
		if sum, err := base64.StdEncoding.DecodeString(encoded); err == nil && len(sum) == sha512.Size {
			sums = append(sums, sum)
		}
	}
	return sums
}
