// Package gitindex reads and writes the entries of Git's index, versions 2 to 4, for SHA-1 and SHA-256.
//
// It drops the optional extensions. They are caches that Git trusts without checking,
// so a step could use them to make a later commit differ from the index.
package gitindex

import (
	"bufio"
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"strings"
)

// Modes of entries that are not files.
const (
	ModeDir     = 0o040000 // a whole directory, in a sparse index
	ModeGitlink = 0o160000
)

const (
	flagAssumeValid  = 0x8000
	flagExtended     = 0x4000
	flagSkipWorktree = 0x4000 // among the extended flags
	nameMask         = 0x0fff
	maxPath          = 1 << 14
)

// ErrSplit means that part of the index lies in another file.
var ErrSplit = errors.New("the index is split; join it with `git update-index --no-split-index`")

var order = binary.BigEndian

// Entry is one path at one merge stage.
type Entry struct {
	Path            string
	id              string
	stat            [40]byte
	flags, extended uint16
}

// ID is the object's name in hexadecimal.
func (e *Entry) ID() string { return hex.EncodeToString([]byte(e.id)) }

// Mode is the entry's mode as Git prints it in octal.
func (e *Entry) Mode() uint32 { return order.Uint32(e.stat[24:]) }

// Skipped reports whether Git leaves the entry's file alone.
func (e *Entry) Skipped() bool { return e.extended&flagSkipWorktree != 0 }

// SetSkipped sets the skip-worktree flag.
func (e *Entry) SetSkipped(on bool) {
	if e.extended &^= flagSkipWorktree; on {
		e.extended |= flagSkipWorktree
	}
}

// Assumed reports whether Git takes the entry's file for unchanged without looking.
func (e *Entry) Assumed() bool { return e.flags&flagAssumeValid != 0 }

// SetAssumed sets the assume-unchanged flag.
func (e *Entry) SetAssumed(on bool) {
	if e.flags &^= flagAssumeValid; on {
		e.flags |= flagAssumeValid
	}
}

// ForgetFile clears what is cached about the entry's file, so that Git compares its content.
func (e *Entry) ForgetFile() {
	clear(e.stat[:24])
	clear(e.stat[28:])
}

// Restamp makes what is cached about the file with the inode and change time of old be about its copy, made.
// Each is an inode number and Unix nanoseconds. It does nothing if the cache is about another version.
func (e *Entry) Restamp(old, made [2]uint64) {
	stat := e.stat
	for i, stamp := range [][2]uint64{old, made} {
		order.PutUint32(stat[0:], uint32(stamp[1]/1e9))
		order.PutUint32(stat[4:], uint32(stamp[1]%1e9))
		order.PutUint32(stat[20:], uint32(stamp[0]))
		if i == 0 && stat != e.stat {
			return
		}
	}
	e.stat = stat
}

// Owner is a uid and a gid.
type Owner [2]uint32

// Reown changes the cached owner, so that a file does not look modified merely because it is id-mapped.
func (e *Entry) Reown(from, to Owner) {
	for i := range from {
		if field := e.stat[28+4*i:]; order.Uint32(field) == from[i] {
			order.PutUint32(field, to[i])
		}
	}
}

// Equal reports whether two indexes stage the same content, whatever they have cached about the files.
func Equal(a, b []Entry) bool {
	return slices.EqualFunc(a, b, func(x, y Entry) bool {
		return x.Path == y.Path && x.id == y.id && x.Mode() == y.Mode() && x.flags == y.flags && x.extended == y.extended
	})
}

// Scan calls visit with each entry, in order, until it returns false.
func Scan(r *bufio.Reader, hashSize int, visit func(Entry) bool) error {
	var header [12]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return damaged(err)
	}
	version := order.Uint32(header[4:])
	if string(header[:4]) != "DIRC" || version < 2 || version > 4 {
		return damaged(errors.New("unknown format"))
	}
	var e Entry
	fixed := make([]byte, len(e.stat)+hashSize+2)
	for range order.Uint32(header[8:]) {
		if err := e.read(r, fixed, version); err != nil {
			return damaged(err)
		}
		if !visit(e) {
			break
		}
	}
	return nil
}

// read replaces e, the previous entry, with the next.
func (e *Entry) read(r *bufio.Reader, fixed []byte, version uint32) error {
	if _, err := io.ReadFull(r, fixed); err != nil {
		return err
	}
	size := len(fixed)
	e.id = string(fixed[copy(e.stat[:], fixed) : size-2])
	flags := order.Uint16(fixed[size-2:])
	e.flags, e.extended = flags&^(nameMask|flagExtended), 0
	if flags&flagExtended != 0 {
		if _, err := io.ReadFull(r, fixed[:2]); err != nil {
			return err
		}
		e.extended, size = order.Uint16(fixed), size+2
	}
	keep := 0
	if version == 4 { // a path is the previous one, less some bytes, plus a suffix
		strip := -1
		for b := byte(0x80); b&0x80 != 0 && strip <= maxPath; {
			var err error
			if b, err = r.ReadByte(); err != nil {
				return err
			}
			strip = (strip+1)<<7 | int(b&0x7f)
		}
		if keep = len(e.Path) - strip; keep < 0 {
			return errors.New("bad path compression")
		}
	}
	name, err := r.ReadString(0)
	if err != nil {
		return err
	}
	if e.Path = e.Path[:keep] + name[:len(name)-1]; len(e.Path) > maxPath {
		return errors.New("a path is too long")
	}
	if version < 4 {
		_, err = r.Discard(-(size + len(name)) & 7)
	}
	return err
}

// Parse returns the entries of an index file, or none for nil. It refuses paths that Git never writes.
func Parse(data []byte, hashSize int) ([]Entry, error) {
	if data == nil {
		return nil, nil
	}
	r := bufio.NewReader(bytes.NewReader(data[:max(0, len(data)-hashSize)]))
	var entries []Entry
	room := 16*len(data) + maxPath // compressed paths must not expand without bound
	if err := Scan(r, hashSize, func(e Entry) bool {
		entries, room = append(entries, e), room-len(e.Path)
		return room >= 0
	}); err != nil {
		return nil, err
	}
	if room < 0 {
		return nil, damaged(errors.New("its paths are too long"))
	}
	for extension := make([]byte, 8); ; {
		if _, err := io.ReadFull(r, extension); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, damaged(err)
		}
		if name := string(extension[:4]); name == "link" {
			return nil, ErrSplit
		} else if name != "sdir" && (name[0] < 'A' || name[0] > 'Z') {
			return nil, fmt.Errorf("the index needs the extension %q, which Cordon does not know", name)
		}
		if _, err := r.Discard(int(order.Uint32(extension[4:]))); err != nil {
			return nil, damaged(err)
		}
	}
	for i, e := range entries {
		if !safePath(e) || i > 0 && entries[i-1].Path > e.Path {
			return nil, damaged(fmt.Errorf("the path %q is not allowed there", e.Path))
		}
	}
	return entries, nil
}

func safePath(e Entry) bool {
	path := e.Path
	if e.Mode() == ModeDir {
		path = strings.TrimSuffix(path, "/")
	}
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." || strings.EqualFold(name, ".git") {
			return false
		}
	}
	return true
}

func damaged(cause error) error { return fmt.Errorf("the index is damaged: %w", cause) }

// Encode returns an index file that holds entries.
func Encode(entries []Entry, hashSize int) []byte {
	version, sparse := uint32(2), false
	out := order.AppendUint32([]byte("DIRC...."), uint32(len(entries)))
	for _, e := range entries {
		start := len(out)
		out = append(append(out, e.stat[:]...), e.id...)
		flags := e.flags | uint16(min(len(e.Path), nameMask))
		if e.extended == 0 {
			out = order.AppendUint16(out, flags)
		} else {
			out, version = order.AppendUint16(order.AppendUint16(out, flags|flagExtended), e.extended), 3
		}
		out = append(out, e.Path...)
		out = append(out, make([]byte, 8-(len(out)-start)%8)...)
		sparse = sparse || e.Mode() == ModeDir
	}
	order.PutUint32(out[4:], version)
	if sparse {
		out = append(out, "sdir\x00\x00\x00\x00"...)
	}
	return append(out, Sum(out, hashSize)...)
}

// NewHash returns the hash of a repository whose object names have this size.
func NewHash(size int) hash.Hash {
	if size == sha256.Size {
		return sha256.New()
	}
	return sha1.New()
}

// Sum hashes data with NewHash.
func Sum(data []byte, hashSize int) []byte {
	h := NewHash(hashSize)
	h.Write(data)
	return h.Sum(nil)
}
