package deps

import (
	"bytes"
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"cordon/policy"
)

type object = map[string]any

// arrangeNPM serves lockfiles without `resolved` addresses, as users of a mirror often have. For those,
// npm asks its default registry where each package is, so its cache must hold the answers.
func arrangeNPM(files string, lockfiles [][]byte) error {
	versions := map[string]object{} // by the package's name
	for _, data := range lockfiles {
		var lock struct{ Packages map[string]object }
		_ = json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &lock) // npm says what is wrong with it
		for key, entry := range lock.Packages {
			text := func(field string) string {
				s, _ := entry[field].(string)
				return s
			}
			at := strings.LastIndex(key, "node_modules/")
			if at < 0 || text("resolved") != "" {
				continue
			}
			for _, sum := range npmHashes(text("integrity")) {
				info, err := os.Stat(filepath.Join(files, cachePath("sha512", sum)))
				if err != nil {
					continue
				}
				name := cmp.Or(text("name"), key[at+len("node_modules/"):])
				tarball := fmt.Sprintf("%s/%s/-/%s-%s.tgz", policy.PublicNPMRegistry, name, path.Base(name), text("version"))
				if err := indexAnswer(files, tarball, sum, info.Size(), object{}); err != nil {
					return err
				}
				if versions[name] == nil {
					versions[name] = object{}
				}
				entry["name"], entry["dist"] = name, object{"tarball": tarball, "integrity": text("integrity")}
				versions[name][text("version")] = entry
			}
		}
	}
	for name, all := range versions {
		data, err := json.Marshal(object{"name": name, "dist-tags": object{}, "versions": all})
		if err != nil {
			return err
		}
		sum := sha512.Sum512(data)
		// npm asks for the short form of this document or for the full one.
		err = indexAnswer(files, policy.PublicNPMRegistry+"/"+strings.Replace(name, "/", "%2f", 1), sum[:], int64(len(data)),
			object{"accept": "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8, */*"}, object{"accept": "application/json"})
		if err := errors.Join(err, put(files, cachePath("sha512", sum[:]), data)); err != nil {
			return err
		}
	}
	return nil
}

// indexAnswer records, as npm's cache does, that some content answers requests for an address with any of these headers.
func indexAnswer(files, address string, sum []byte, size int64, requests ...object) error {
	key := "make-fetch-happen:request-cache:" + address
	var bucket []byte
	for _, headers := range requests {
		line, err := json.Marshal(object{
			"key": key, "integrity": "sha512-" + base64.StdEncoding.EncodeToString(sum), "size": size, "time": 1,
			"metadata": object{"time": 1, "url": address, "reqHeaders": headers, "resHeaders": object{}, "options": object{"compress": true}},
		})
		if err != nil {
			return err
		}
		bucket = fmt.Appendf(bucket, "\n%x\t%s", sha1.Sum(line), line)
	}
	name := sha256.Sum256([]byte(key))
	return put(files, cachePath("index-v5", name[:]), bucket)
}

func cachePath(dir string, sum []byte) string {
	name := hex.EncodeToString(sum)
	return filepath.Join(dir, name[:2], name[2:4], name[4:])
}

// put replaces a file of the tree all at once, since steps may be reading it.
func put(files, name string, data []byte) error {
	to, staged := filepath.Join(files, name), filepath.Join(filepath.Dir(files), "staged")
	if err := errors.Join(os.RemoveAll(staged), os.MkdirAll(filepath.Dir(to), 0o755), os.WriteFile(staged, data, 0o444)); err != nil {
		return err
	}
	return os.Rename(staged, to)
}
