package evidence

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"cordon/internal/rootfile"
	"cordon/internal/signkey"
)

// Limits on the files that are read whole.
const (
	maxSeal   = 1 << 20
	maxReport = 256 << 20
)

// ErrNewer means that a bundle has a format that this version does not know.
var ErrNewer = errors.New("a newer Cordon wrote it; upgrade Cordon")

func sumLine(name string, sum []byte) []byte { return fmt.Appendf(nil, "%x  %s\n", sum, name) }

// seal adds files that sha256sum and OpenSSL can check. Nothing else that the key signs starts with a digest.
func (b *Bundle) seal(key *signkey.Key) {
	b.files[signerFile] = []byte(key.Public().PEM())
	var sums []byte
	for _, name := range summed {
		sum := sha256.Sum256(b.files[name])
		sums = append(sums, sumLine(name, sum[:])...)
	}
	b.files[sumsFile], b.files[signatureFile] = sums, key.Sign(sums)
}

// Open checks that the bundle in dir is as its signer made it. Anyone can make a key,
// so the report is worth nothing until the signer has been compared with a key from elsewhere.
func Open(dir string) (Report, signkey.Public, error) { return open(dir, nil) }

// open also copies the sealed records to raw, if that is set. They count only if there is no error.
func open(dir string, raw io.Writer) (Report, signkey.Public, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Report{}, signkey.Public{}, err
	}
	defer root.Close()
	read := map[string][]byte{}
	for _, name := range []string{overviewFile, findingsFile, signerFile, sumsFile, signatureFile} {
		limit := int64(maxSeal)
		if name == overviewFile || name == findingsFile {
			limit = maxReport
		}
		if read[name], err = rootfile.Read(root, name, limit); err != nil {
			return Report{}, signkey.Public{}, fmt.Errorf("%s cannot be read (%w)", name, err)
		}
		var format struct{ Version int }
		if name == overviewFile && json.Unmarshal(read[name], &format) == nil && format.Version > version {
			return Report{}, signkey.Public{}, ErrNewer
		}
	}
	signer, err := checkSeal(root, read, raw)
	if err != nil {
		return Report{}, signkey.Public{}, err
	}
	var overview Overview
	var found findingsDocument
	if err := errors.Join(json.Unmarshal(read[overviewFile], &overview), json.Unmarshal(read[findingsFile], &found)); err != nil {
		return Report{}, signkey.Public{}, fmt.Errorf("it is signed, but is not a bundle of Cordon's (%w)", err)
	}
	return Report{overview, found.Findings}, signer, nil
}

// checkSeal hashes the bytes that were read already, so that those are the ones that it vouches for.
func checkSeal(root *os.Root, read map[string][]byte, raw io.Writer) (signkey.Public, error) {
	signer, err := signkey.ParsePublic(read[signerFile])
	if err != nil || !signer.Verify(read[sumsFile], read[signatureFile]) {
		return signer, fmt.Errorf("%s does not match its signature by the key in %s", sumsFile, signerFile)
	}
	rest := read[sumsFile]
	for _, name := range summed {
		hash := sha256.New()
		to := io.Writer(hash)
		if name == rawFile && raw != nil {
			to = io.MultiWriter(hash, raw)
		}
		if data, have := read[name]; have {
			hash.Write(data)
		} else if err := copyFile(to, root, name); err != nil {
			return signer, fmt.Errorf("%s cannot be read (%w)", name, err)
		}
		var same bool
		if rest, same = bytes.CutPrefix(rest, sumLine(name, hash.Sum(nil))); !same {
			return signer, fmt.Errorf("%s was changed", name)
		}
	}
	entries, err := os.ReadDir(root.Name())
	for _, entry := range entries {
		if !slices.Contains(allFiles(), entry.Name()) {
			return signer, fmt.Errorf("%s was added", entry.Name())
		}
	}
	return signer, err
}

func copyFile(to io.Writer, root *os.Root, name string) error {
	f, err := rootfile.Open(root, name)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(to, f)
	return err
}
