// Package memory keeps notes and lessons in SQLite, each in the scope of one workspace or in the global one.
//
// A Store's connections are bound to a workspace and its policy. They read through views and write past triggers,
// which ask that binding. So what a Store returns, its order and errors included, does not depend on what
// unreadable scopes hold. That does not stop a program that opens the file itself, and timing is not hidden.
package memory

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"

	"cordon/internal/home"
	"cordon/internal/shield"
	"cordon/policy"
)

// Options bind a Store.
type Options struct {
	Home      home.Home
	Workspace string // canonical, or "" where there is none
	Access    policy.MemoryAccess
	Screen    *shield.Screen
	ReadOnly  bool // every write fails with ErrReadOnly, but for Reinforce, which does nothing
}

// Store is memory as one workspace may use it. It is safe for concurrent use, by many processes too.
//
// Where a method takes one id, any start of it will do that no other readable id has.
// A write, but for Reinforce, is on disk when its method returns, and one that fails changes nothing.
type Store struct {
	binding
	home       home.Home
	screen     *shield.Screen
	unwritable error // what every write fails with, if anything

	mu     sync.Mutex
	idle   []*connection
	closed bool
	did    intent // the most that any transaction was for
}

// Open opens the home's memory, which is cheap. Only the first note or lesson makes a file.
func Open(ctx context.Context, o Options) (*Store, error) {
	if o.Workspace != "" && (!filepath.IsAbs(o.Workspace) || filepath.Clean(o.Workspace) != o.Workspace) {
		return nil, fmt.Errorf("open memory: %q is not a workspace's canonical path", o.Workspace)
	} else if o.Screen == nil || o.Home.Data == "" {
		return nil, errors.New("open memory: it needs a home and Shield")
	}
	s := &Store{binding: binding{o.Workspace, o.Access}, home: o.Home, screen: o.Screen}
	if o.ReadOnly {
		s.unwritable = ErrReadOnly
	}
	c, err := s.connect(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil && !o.ReadOnly { // a home that cannot be written can still be read
		s.unwritable = s.explain(ctx, err)
		c, err = s.connect(ctx)
	}
	if err != nil {
		return nil, s.explain(ctx, err)
	}
	s.idle = append(s.idle, c)
	return s, nil
}

// Close closes the store.
func (s *Store) Close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.did == counting && !s.closed {
		defer s.keepLog()()
	}
	for _, c := range s.idle {
		err = errors.Join(err, c.Close())
	}
	s.idle, s.closed = nil, true
	return err
}

// take returns a connection that nobody else is using. Until there is a file, that is one to an empty memory.
func (s *Store) take(ctx context.Context, to intent) (c *connection, err error) {
	s.mu.Lock()
	closed := s.closed
	s.did = max(s.did, to)
	if last := len(s.idle) - 1; last >= 0 {
		c, s.idle = s.idle[last], s.idle[:last]
	}
	s.mu.Unlock()
	if closed {
		return nil, errors.New("memory is closed")
	} else if c != nil {
		return c, nil
	}
	if c, err = s.connect(ctx); !errors.Is(err, fs.ErrNotExist) {
		return c, err
	} else if to != adding {
		return s.blank(ctx)
	} else if err := s.create(ctx); err != nil {
		return nil, err
	}
	return s.connect(ctx)
}

func (s *Store) giveBack(c *connection, sound bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if sound && !s.closed && !c.blank {
		s.idle = append(s.idle, c)
	} else {
		_ = c.Close()
	}
}
