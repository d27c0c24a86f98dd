package fileview

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"cordon/internal/filetree"
	"cordon/internal/linkpath"
	"cordon/internal/nolink"
)

// Limits on one path.
const (
	maxPath  = 4096
	maxDepth = 256
	maxLinks = 40
)

// ErrChanged means that somebody else changed a file, or the way to it, during the call.
var ErrChanged = errors.New("it has changed meanwhile")

// route is the way from the top to one entry, with no link on it.
type route struct {
	*View
	hops    []hop    // the first is the top
	aliases []string // the entry's other names: through a link, or as a rule spells it
}

type hop struct {
	filetree.Entry // its Mode is 0 if nothing is there
	st             unix.Stat_t
	dir            *nolink.Dir // if it is a directory, and open
}

func (r *route) end() *hop    { return &r.hops[len(r.hops)-1] }
func (r *route) parent() *hop { return &r.hops[max(len(r.hops)-2, 0)] }
func (h *hop) name() string   { return path.Base(h.Path) }

func (h *hop) describe(st unix.Stat_t) { h.Entry, h.st = filetree.Describe(h.Path, &st), st }

// cut goes back until so many hops are left.
func (r *route) cut(left int) {
	for _, h := range r.hops[left:] {
		if h.dir != nil {
			h.dir.Close()
		}
	}
	r.hops = r.hops[:left]
}

func (r *route) close() { r.cut(1) }

// locate follows a path, from the top or absolute, whose end need not exist. The caller closes the result.
func (v *View) locate(given string) (*route, error) {
	if len(given) > maxPath {
		return nil, fmt.Errorf("the path is longer than the limit of %d bytes", maxPath)
	} else if strings.ContainsRune(given, 0) {
		return nil, errors.New("the path holds a zero byte")
	}
	r := &route{View: v, hops: []hop{{filetree.Describe(filetree.Top, &v.owner), v.owner, &v.top}}}
	if err := r.follow(given); err != nil {
		r.close()
		return nil, about(given, err)
	}
	return r, nil
}

func (r *route) follow(rest string) (err error) {
	for jumps := 0; rest != ""; {
		if jumps > maxLinks {
			return unix.ELOOP
		} else if path.IsAbs(rest) {
			r.cut(1)
			if rest, err = r.entering(rest); err != nil {
				return err
			}
		}
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		switch rest = strings.TrimLeft(rest, "/"); {
		case name == "" || name == ".":
		case name == ".." && len(r.hops) == 1:
			rest, jumps = path.Dir(r.Git.Root)+"/"+rest, jumps+1
		case name == "..":
			r.cut(len(r.hops) - 1)
		default:
			if err := r.step(name); err != nil {
				return err
			}
			h := r.end()
			if known, ok := r.sealed[identify(&h.st)]; ok && (h.IsDir() || h.st.Nlink == 1) {
				r.aliases = append(r.aliases, path.Join(known, rest))
			}
			if h.IsLink() {
				r.aliases = append(r.aliases, path.Join(h.Path, rest))
				rest, jumps = h.Sum+"/"+rest, jumps+1
				r.cut(len(r.hops) - 1)
			}
		}
	}
	return nil
}

// entering returns an absolute path from where it enters the workspace, which it may reach through links outside.
func (v *View) entering(absolute string) (string, error) {
	root := v.Git.Root
	for at, rest := "/", absolute; ; {
		if linkpath.Within(root, at) {
			return strings.TrimLeft(at[len(root):]+"/"+rest, "/"), nil
		}
		name, more, _ := strings.Cut(rest, "/")
		next, _, err := linkpath.ResolveFrom(at, path.Join(at, name))
		if rest == "" || err != nil {
			return "", Refusal{Reason: "it leads outside the workspace, which is " + root + "; only shell reaches /tmp and the image's files"}
		}
		at, rest = next, more
	}
}

// step adds an entry of the last directory, unless it may not be seen. It then still adds the hop.
func (r *route) step(name string) error {
	from := r.end()
	if from.IsDir() && from.dir == nil {
		if err := r.enter(); err != nil {
			return err
		}
	} else if from.Mode != 0 && !from.IsDir() {
		return unix.ENOTDIR
	}
	if len(r.hops) > maxDepth {
		return fmt.Errorf("it is deeper than the limit of %d levels", maxDepth)
	}
	dir := from.dir
	r.hops = append(r.hops, hop{Entry: filetree.Entry{Path: filetree.Join(from.Path, name)}})
	h := r.end()
	var err error
	if dir != nil {
		var st unix.Stat_t
		if st, err = dir.Stat(name); err == nil {
			if h.describe(st); h.IsLink() {
				if h.Sum, err = dir.Readlink(name); err != nil {
					err = ErrChanged
				}
			}
		}
	}
	if refusal := r.visible(h); refusal != nil || errors.Is(err, fs.ErrNotExist) {
		return refusal
	}
	return err
}

// enter opens the directory at the end.
func (r *route) enter() error {
	h := r.end()
	dir, err := r.parent().dir.Sub(h.name())
	if err != nil {
		return err
	}
	st, err := dir.Stat(".")
	if h.describe(st); err == nil {
		err = r.visible(h)
	}
	if err == nil && !r.permits(&st, mayRead|mayEnter) {
		err = unix.EACCES
	}
	if err != nil {
		dir.Close()
		return err
	}
	h.dir = &dir
	return nil
}

func (r *route) visible(h *hop) error {
	known, byInode := r.hidden[identify(&h.st)]
	switch {
	case !r.Role.Shows(&h.Entry):
		return Refusal{Reason: r.Role.ReadScope() + "; do without it"}
	case r.Rules.InGit(h.Path) || byInode && r.Rules.InGit(known):
		return Refusal{Reason: "it is Git's own; use Git to read or change the repository"}
	case byInode || r.Rules.Hides(h.Path) || r.Stage == "" && h.IsFile() && r.Rules.Secret(h.Path):
		return Refusal{Reason: "it is hidden, as a secret file or by paths.hidden; do without it"}
	}
	return nil
}

// steady fails if a directory on the way is no longer where it was judged.
func (r *route) steady() error {
	for i := 1; i < len(r.hops) && r.hops[i].dir != nil; i++ {
		if st, err := r.hops[i-1].dir.Stat(r.hops[i].name()); err != nil || identify(&st) != identify(&r.hops[i].st) {
			return ErrChanged
		}
	}
	return nil
}

// about words an error by the name that the caller gave, and by no path of Cordon's home.
func about(given string, err error) error {
	var refusal Refusal
	var errno unix.Errno
	switch {
	case err == nil:
		return nil
	case errors.As(err, &refusal):
		return Refusal{given, refusal.Reason}
	case errors.As(err, &errno):
		err = errno
	}
	return fmt.Errorf("%s: %w", given, err)
}
