package backup

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"

	"cordon/internal/durable"
	"cordon/internal/release"
	"cordon/internal/signkey"
)

const (
	format  = "cordon-backup"
	version = 1
	// pendingManifest gets its name once all else is on disk.
	pendingManifest = ".manifest.new"
	maxLine         = 1 << 20
	bufferSize      = 256 << 10
)

// header is the first line of a manifest.
type header struct {
	Format  string    `json:"format"`
	Version int       `json:"version"`
	Created time.Time `json:"created"`
	Cordon  string    `json:"cordon_version"`
}

// line is any later one. It has one of these.
type line struct {
	File    *entry  `json:"file,omitzero"`
	Damaged *Damage `json:"damaged,omitzero"`
	End     *seal   `json:"end,omitzero"`
}

type entry struct {
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

type seal struct {
	SHA256    string `json:"sha256"`          // of all the lines before it
	Signer    string `json:"signer,omitzero"` // a public key's PEM
	Signature []byte `json:"signature,omitzero"`
}

func (s seal) message() []byte { return []byte("cordon-backup-v1 " + s.SHA256) }

// writeManifest lists what is in s.Path, and so commits the backup. key may be nil.
func writeManifest(ctx context.Context, s *Summary, key *signkey.Key, o Options) error {
	var total, done int64
	for f, err := range tree(s.Path) {
		if err != nil {
			return err
		}
		total += f.size
	}
	buffer, tick := make([]byte, bufferSize), func(n int) { done += int64(n); o.progress("hashing the backup", done, total) }
	pending := filepath.Join(s.Path, pendingManifest)
	err := newFile(pending, func(to io.Writer) error {
		sum, text := sha256.New(), bufio.NewWriter(to)
		var malformed error
		put := func(value any) { // text keeps the error of a write
			data, err := json.Marshal(value)
			malformed = errors.Join(malformed, err)
			_, _ = io.MultiWriter(sum, text).Write(append(data, '\n'))
		}
		put(header{format, version, s.Created, release.Version})
		for _, d := range s.Damaged {
			put(line{Damaged: &d})
		}
		for f, err := range tree(s.Path) {
			e := entry{Path: f.path, Size: f.size}
			if err == nil {
				e.SHA256, err = f.digest(ctx, io.Discard, buffer, tick)
			}
			if err != nil {
				return err
			}
			put(line{File: &e})
		}
		end := seal{SHA256: hex.EncodeToString(sum.Sum(nil))}
		if key != nil {
			end.Signer, end.Signature = key.Public().PEM(), key.Sign(end.message())
		}
		put(line{End: &end})
		return errors.Join(malformed, text.Flush())
	})
	if err == nil { // it must be one that Restore accepts
		err = s.readManifest(ctx, pending, func(entry) error { return nil })
	}
	if err == nil {
		o.progress("syncing the backup", 0, 0)
		err = errors.Join(durable.SyncTree(s.Path), ctx.Err())
	}
	if err == nil {
		err = os.Rename(pending, filepath.Join(s.Path, manifestFile))
	}
	if err != nil {
		return err
	}
	return durable.Sync(s.Path)
}

// readManifest fills s in, and gives do each file. Only a nil result says that those were the right ones.
func (s *Summary) readManifest(ctx context.Context, name string, do func(entry) error) error {
	f, err := openRegular(name)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("it has no %s, so it is no backup, or one that was cut off", manifestFile)
	} else if err != nil {
		return err
	}
	defer f.Close()
	lines, sum := bufio.NewScanner(f), sha256.New()
	lines.Buffer(nil, maxLine)
	s.Files, s.Bytes, s.Damaged = 0, 0, []Damage{}
	var previous string
	for n := 1; lines.Scan() && ctx.Err() == nil; n++ {
		var l line
		if n == 1 {
			err = s.readHeader(lines.Bytes())
		} else if err = json.Unmarshal(lines.Bytes(), &l, json.RejectUnknownMembers(true)); err != nil {
			err = fmt.Errorf("line %d of its manifest was cut short or altered", n)
		}
		switch e := l.File; {
		case err != nil, n == 1:
		case l.End != nil && e == nil && l.Damaged == nil:
			if lines.Scan() || lines.Err() != nil {
				return errors.New("its manifest goes on after its end")
			}
			return s.readSeal(*l.End, hex.EncodeToString(sum.Sum(nil)))
		case l.End != nil || (e == nil) == (l.Damaged == nil):
			err = fmt.Errorf("line %d of its manifest was altered", n)
		case e == nil:
			s.Damaged = append(s.Damaged, *l.Damaged)
		case !allowed(e.Path):
			err = fmt.Errorf("its manifest lists %.200q, which is no place for a file of a backup", e.Path)
		case order(previous, e.Path) >= 0:
			err = fmt.Errorf("its manifest lists %s twice, or out of order", e.Path)
		default:
			s.Files, s.Bytes, previous = s.Files+1, s.Bytes+e.Size, e.Path
			err = do(*e)
		}
		if err != nil {
			return err
		}
		sum.Write(lines.Bytes())
		sum.Write([]byte{'\n'})
	}
	if err := errors.Join(ctx.Err(), lines.Err()); err != nil {
		return fmt.Errorf("read its manifest: %w", err)
	}
	return errors.New("its manifest was cut short")
}

func (s *Summary) readHeader(text []byte) error {
	var known struct {
		Format  string `json:"format"`
		Version int    `json:"version"`
	}
	var h header
	if json.Unmarshal(text, &known) == nil && known.Format == format && known.Version > version {
		return newer(known.Version)
	} else if json.Unmarshal(text, &h) != nil || h.Format != format || h.Version != version {
		return fmt.Errorf("its %s does not start as that of a backup does", manifestFile)
	}
	s.Created, s.Cordon = h.Created, h.Cordon
	return nil
}

type newer int

func (n newer) Error() string {
	return fmt.Sprintf("a newer Cordon made it (format %d); upgrade Cordon", int(n))
}

func (s *Summary) readSeal(end seal, digest string) error {
	if s.Digest = digest; end.SHA256 != digest {
		return errors.New("its manifest was altered")
	} else if s.Signed = end.Signer != "" || end.Signature != nil; !s.Signed {
		return nil
	}
	signer, err := signkey.ParsePublic([]byte(end.Signer))
	if err != nil || !signer.Verify(end.message(), end.Signature) {
		return errors.New("its manifest does not match its signature")
	}
	s.Key = signer.Fingerprint()
	return nil
}
