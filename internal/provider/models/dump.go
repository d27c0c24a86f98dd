package models

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"cordon/internal/home"
	"cordon/internal/provider"
)

const (
	dumpVariable = "CORDON_PROVIDER_DUMP"
	dumpVersion  = 1
)

// dump keeps each request's body and its outcome, for a user who is looking for a fault. It never sees a header.
type dump struct {
	home       home.Home
	path       string
	redact     func(string) string
	notify     func(string)
	told, fail sync.Once
}

type dumpRecord struct {
	Version int             `json:"version"`
	Time    time.Time       `json:"time"`
	Model   string          `json:"model"`
	Origin  string          `json:"origin"`
	Request any             `json:"request"`
	Reply   *provider.Reply `json:"reply,omitempty"`
	Error   string          `json:"error,omitempty"`
}

func newDump(h home.Home, redact func(string) string, notify func(string)) *dump {
	if value := os.Getenv(dumpVariable); value == "" || value == "0" {
		return nil
	}
	return &dump{home: h, path: filepath.Join(h.Data, "provider-dump.jsonl"), redact: redact, notify: notify}
}

// of returns the function that dumps one model's requests, or nil without a dump.
func (d *dump) of(model, origin string) (func(any, *provider.Reply, error), error) {
	if d == nil {
		return nil, nil
	}
	if value := os.Getenv(dumpVariable); value != "1" {
		return nil, fmt.Errorf("%s is %q; set it to 1 for a dump in %s, or unset it", dumpVariable, value, d.path)
	}
	if err := d.append(""); err != nil {
		return nil, fmt.Errorf("open the dump %s: %w; remove it, or unset %s", d.path, err, dumpVariable)
	}
	d.told.Do(func() { d.notify("every prompt and reply is copied to " + d.path + "; delete it when you are done") })
	return func(request any, reply *provider.Reply, failure error) {
		record := dumpRecord{Version: dumpVersion, Time: time.Now().UTC(), Model: model, Origin: origin, Request: request, Reply: reply}
		if failure != nil {
			record.Error = failure.Error()
		}
		line, err := json.Marshal(record)
		if err == nil {
			err = d.append(d.redact(string(line)) + "\n")
		}
		if err != nil {
			d.fail.Do(func() { d.notify(fmt.Sprintf("the dump %s is incomplete: %v", d.path, err)) })
		}
	}, nil
}

func (d *dump) append(text string) error {
	if err := d.home.Create(); err != nil {
		return err
	}
	f, err := os.OpenFile(d.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if err == nil && (!info.Mode().IsRegular() || info.Mode().Perm()&0o077 != 0) {
		err = errors.New("it is not a regular file that only you can read")
	} else if err == nil {
		_, err = f.WriteString(text)
	}
	return errors.Join(err, f.Close())
}
