package nolink

import (
	"errors"
	"io/fs"
	"strings"
)

// Cursor opens the directories below one, and keeps those on the way to the last one open.
// So paths in the order of a walk cost one call each. It is for one goroutine.
type Cursor struct {
	Top  Dir
	Make bool // make a missing directory

	names []string
	dirs  []Dir
}

// Parent returns the directory that holds the relative path, and the name in it. It is valid until the next call.
func (c *Cursor) Parent(path string) (Dir, string, error) {
	dir := c.Top
	for depth := 0; ; depth++ {
		name, rest, more := strings.Cut(path, "/")
		if !more {
			return dir, name, nil
		}
		if depth == len(c.names) || c.names[depth] != name {
			c.leave(depth)
			if c.Make {
				if err := dir.Mkdir(name); err != nil && !errors.Is(err, fs.ErrExist) {
					return Dir{}, "", err
				}
			}
			sub, err := dir.Sub(name)
			if err != nil {
				return Dir{}, "", err
			}
			c.names, c.dirs = append(c.names, name), append(c.dirs, sub)
		}
		dir, path = c.dirs[depth], rest
	}
}

// At calls do with the result of Parent.
func (c *Cursor) At(path string, do func(dir Dir, name string) error) error {
	dir, name, err := c.Parent(path)
	if err != nil {
		return err
	}
	return do(dir, name)
}

func (c *Cursor) leave(depth int) {
	for _, dir := range c.dirs[depth:] {
		dir.Close()
	}
	c.names, c.dirs = c.names[:depth], c.dirs[:depth]
}

// Close closes all but Top.
func (c *Cursor) Close() { c.leave(0) }
