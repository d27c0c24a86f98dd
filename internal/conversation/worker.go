package conversation

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// workerVersion keeps a Cordon that knows no workers from resuming one unconfined.
const workerVersion = 2

// Worker marks the conversation of a dispatch's worker. It is in no listing, and only its dispatch carries it on.
type Worker struct {
	Task    string `json:"task"`              // its id in the plan
	Receipt string `json:"receipt,omitempty"` // of its last turn
}

func (i Info) format() int {
	if i.Worker != nil {
		return workerVersion
	}
	return version
}

// OfWorker loads the conversation with this id in the workspace at root, or begins it.
func (s Store) OfWorker(root, id, task string) (*Conversation, error) {
	if id == "" || strings.Trim(id, "0123456789abcdef") != "" {
		return nil, fmt.Errorf("%.80q is not the id of a conversation", id)
	}
	c := s.New(root)
	c.ID, c.Worker = id, &Worker{Task: task}
	if _, err := os.Stat(filepath.Join(c.dir(), HeadFile)); errors.Is(err, fs.ErrNotExist) {
		return c, os.RemoveAll(c.dir()) // what a first save that did not commit has left
	}
	c, err := s.Load(id)
	if err == nil && (c.Worker == nil || c.Worker.Task != task) {
		return nil, fmt.Errorf("conversation %s is not that of the task %s", id, task)
	}
	return c, err
}

// RemoveWorker deletes a worker's conversation, if it has come so far as to have one.
func (s Store) RemoveWorker(root, id string) error {
	if _, err := os.Stat(filepath.Join(s.of(root), id)); id == "" || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	_, err := s.Remove(id)
	return err
}
