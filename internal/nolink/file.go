package nolink

import (
	"errors"
	"io"
	"strings"

	"golang.org/x/sys/unix"
)

// File is an open file. Unlike an os.File it costs no system call beyond the one that opens it.
type File struct {
	fd   int
	dir  Dir
	name string
}

// Close closes the file.
func (f File) Close() error { return f.dir.failed("close", f.name, unix.Close(f.fd)) }

// Stat describes the file.
func (f File) Stat() (st unix.Stat_t, err error) {
	err = unix.Fstat(f.fd, &st)
	return st, f.dir.failed("look at", f.name, err)
}

// ReadAt implements io.ReaderAt.
func (f File) ReadAt(p []byte, offset int64) (done int, err error) {
	for done < len(p) {
		n, err := unix.Pread(f.fd, p[done:], offset+int64(done))
		if err != nil && !errors.Is(err, unix.EINTR) {
			return done, f.dir.failed("read", f.name, err)
		} else if n == 0 {
			return done, io.EOF
		}
		done += max(n, 0)
	}
	return done, nil
}

// WriteAt implements io.WriterAt.
func (f File) WriteAt(p []byte, offset int64) (done int, err error) {
	for done < len(p) {
		n, err := unix.Pwrite(f.fd, p[done:], offset+int64(done))
		if err != nil && !errors.Is(err, unix.EINTR) {
			return done, f.dir.failed("write", f.name, err)
		}
		done += max(n, 0)
	}
	return done, nil
}

// Truncate sets the file's size.
func (f File) Truncate(size int64) error {
	return f.dir.failed("write", f.name, unix.Ftruncate(f.fd, size))
}

// Chown changes the file's owner and group. -1 leaves one as it is.
func (f File) Chown(uid, gid int) error {
	return f.dir.failed("change the owner of", f.name, unix.Fchown(f.fd, uid, gid))
}

// Chmod changes the file's mode.
func (f File) Chmod(mode uint32) error {
	return f.dir.failed("change the mode of", f.name, unix.Fchmod(f.fd, mode))
}

// Sync flushes the file to disk.
func (f File) Sync() error { return f.dir.failed("sync", f.name, unix.Fsync(f.fd)) }

// CopyAttributes gives to those of the file's extended attributes, such as an access list, that it will take.
// Capabilities stay behind, as they do when a file is written. It reports whether there were any.
func (f File) CopyAttributes(to File) bool {
	if size, _ := unix.Flistxattr(f.fd, nil); size <= 0 {
		return false
	}
	buf := make([]byte, 64<<10) // the kernel's limit
	n, _ := unix.Flistxattr(f.fd, buf)
	for name := range strings.SplitSeq(string(buf[:max(n, 0)]), "\x00") {
		if n, err := unix.Fgetxattr(f.fd, name, buf); err == nil && name != "security.capability" {
			_ = unix.Fsetxattr(to.fd, name, buf[:n], 0)
		}
	}
	return true
}
