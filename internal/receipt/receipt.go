// Package receipt turns a sealed record into an in-toto statement in a DSSE envelope, and checks one.
//
// A signature shows who vouches for a record, not that the record is true: the key's holder can sign anything.
package receipt

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"

	"cordon/internal/journal"
	"cordon/internal/signkey"
)

const (
	payloadType     = "application/vnd.in-toto+json"
	statementType   = "https://in-toto.io/Statement/v1"
	predicateFamily = "urn:cordon:receipt:"
	predicateType   = predicateFamily + "v1"
)

type statement struct {
	Type          string    `json:"_type"`
	Subjects      []Subject `json:"subject"`
	PredicateType string    `json:"predicateType"`
	Predicate     predicate `json:"predicate"`
}

type predicate struct {
	Record json.RawMessage `json:"record"`
	Signer string          `json:"signer"` // a public key's PEM, which only tells a damaged file from a stranger's
}

// Subject is something that a receipt is about.
type Subject struct {
	Name   string            `json:"name"`
	Digest map[string]string `json:"digest"`
}

// Export returns the envelope of s as JSON. The same record and key give the same bytes.
func Export(ctx context.Context, s journal.Sealed, key *signkey.Key) ([]byte, error) {
	if s.Integrity != nil {
		return nil, fmt.Errorf("operation %s fails verification, so it is not signed: %w; `cordon journal verify` says more", s.ID, s.Integrity)
	} else if s.Outcome == journal.Running {
		return nil, fmt.Errorf("operation %s is still running; export it once it has ended", s.ID)
	}
	var payload bytes.Buffer
	encoder := json.NewEncoder(&payload)
	encoder.SetEscapeHTML(false) // the record stays as it was sealed
	if err := encoder.Encode(statement{statementType, subjects(s), predicateType, predicate{s.Bytes, key.Public().PEM()}}); err != nil {
		return nil, err
	}
	signers, err := dsse.NewEnvelopeSigner(signer{key})
	if err != nil {
		return nil, err
	}
	envelope, err := signers.SignPayload(ctx, payloadType, bytes.TrimSpace(payload.Bytes()))
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(envelope)
	return append(text, '\n'), err
}

// subjects are the record, which every operation has, and what the operation printed and saw.
func subjects(s journal.Sealed) (all []Subject) {
	add := func(name, digest string) {
		if digest != "" {
			all = append(all, Subject{name, map[string]string{"sha256": strings.TrimPrefix(digest, "sha256:")}})
		}
	}
	sum := sha256.Sum256(s.Bytes)
	add("operation/"+s.ID, hex.EncodeToString(sum[:]))
	if c := s.Content; c != nil {
		add("workspace/all", c.All)
		add("workspace/sources", c.Sources)
	}
	if o := s.Output; o != nil {
		names := []string{"stdout", "stderr", "combined", "terminal"}
		for i, stream := range []*journal.Stream{o.Stdout, o.Stderr, o.Combined, o.Terminal} {
			if stream != nil && stream.Bytes > 0 { // or every empty file would be a subject
				add("output/"+names[i], stream.SHA256)
			}
		}
	}
	return all
}

type signer struct{ key *signkey.Key }

func (s signer) Sign(_ context.Context, data []byte) ([]byte, error) { return s.key.Sign(data), nil }
func (s signer) KeyID() (string, error)                              { return s.key.Public().Fingerprint(), nil }
