package receipt

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/secure-systems-lab/go-securesystemslib/dsse"

	"cordon/internal/journal"
	"cordon/internal/signkey"
)

// Limits on a receipt, which usually has 3 KiB and one signature.
const (
	maxSize       = 1 << 20
	maxSignatures = 16
)

// ErrAltered means that a receipt does not match its signature.
var ErrAltered = errors.New("it does not match its signature, so it was changed after it was exported")

// Opened is a receipt that is as Signer signed it. Anyone can make a key, so it
// is worth nothing until Signer has been compared with a key from elsewhere.
type Opened struct {
	Signer   signkey.Public
	Subjects []Subject
	Record   journal.Record
	Bytes    []byte // the record's JSON
}

// Open reads an envelope. It refuses what two readers could take differently, such as a repeated key.
func Open(ctx context.Context, file io.Reader) (Opened, error) {
	text, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return Opened{}, err
	} else if len(text) > maxSize {
		return Opened{}, fmt.Errorf("it is larger than %d MiB, which no receipt is", maxSize>>20)
	}
	var envelope dsse.Envelope
	if err := json.Unmarshal(text, &envelope, json.RejectUnknownMembers(true)); err != nil {
		return Opened{}, fmt.Errorf("it is not an envelope as `cordon receipt export` writes it (%w)", err)
	}
	if n := len(envelope.Signatures); n == 0 || n > maxSignatures {
		return Opened{}, fmt.Errorf("it has %d signatures, and a receipt has from 1 to %d", n, maxSignatures)
	} else if envelope.PayloadType != payloadType {
		return Opened{}, fmt.Errorf("its payload type is %.80q, not %s", envelope.PayloadType, payloadType)
	}
	payload, err := envelope.DecodeB64Payload()
	var s statement
	if err != nil || !canonical(&envelope) {
		return Opened{}, ErrAltered
	} else if err := json.Unmarshal(payload, &s); err != nil {
		return Opened{}, fmt.Errorf("its statement was changed, or is not Cordon's (%w)", err)
	}
	switch {
	case s.Type != statementType || !strings.HasPrefix(s.PredicateType, predicateFamily):
		return Opened{}, fmt.Errorf("it is a %.80q of the kind %.80q, not a receipt of Cordon's", s.Type, s.PredicateType)
	case s.PredicateType != predicateType:
		return Opened{}, fmt.Errorf("it has a newer format, %.80q; upgrade Cordon", s.PredicateType)
	}
	o := Opened{Subjects: s.Subjects, Bytes: s.Predicate.Record}
	if o.Signer, err = signkey.ParsePublic([]byte(s.Predicate.Signer)); err != nil {
		return Opened{}, ErrAltered
	}
	verifiers, err := dsse.NewEnvelopeVerifier(verifier(o.Signer))
	if err != nil {
		return Opened{}, err
	} else if _, err := verifiers.Verify(ctx, &envelope); err != nil {
		return Opened{}, ErrAltered
	}
	if err := json.Unmarshal(o.Bytes, &o.Record); err != nil {
		return Opened{}, fmt.Errorf("its record cannot be read (%w)", err)
	} else if o.Record.ID == "" {
		return Opened{}, errors.New("it holds no record")
	}
	return o, nil
}

// canonical reports whether the spare bits of each Base64 text are zero. A change to them would not reach the signature.
func canonical(e *dsse.Envelope) bool {
	texts := []string{e.Payload}
	for _, s := range e.Signatures {
		texts = append(texts, s.Sig)
	}
	for _, text := range texts {
		if _, err := base64.StdEncoding.Strict().DecodeString(strings.NewReplacer("-", "+", "_", "/").Replace(text)); err != nil {
			return false
		}
	}
	return true
}

type verifier signkey.Public

func (v verifier) Verify(_ context.Context, data, signature []byte) error {
	if !signkey.Public(v).Verify(data, signature) {
		return ErrAltered
	}
	return nil
}

func (v verifier) KeyID() (string, error)   { return signkey.Public(v).Fingerprint(), nil }
func (v verifier) Public() crypto.PublicKey { return ed25519.PublicKey(v[:]) }
