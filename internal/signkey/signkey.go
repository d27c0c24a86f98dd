// Package signkey holds the Ed25519 key that signs the journal's head and exported receipts.
//
// Keys are stored as OpenSSL stores them. Their DER is a fixed prefix and 32 bytes (RFC 8410),
// which spares every step the start-up of crypto/x509.
package signkey

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/pem"
	"errors"
)

const (
	privatePrefix = "\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20"
	publicPrefix  = "\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00"
)

// Key is a private key.
type Key struct {
	private ed25519.PrivateKey
	tagging []byte
}

// Public is a public key.
type Public [ed25519.PublicKeySize]byte

// Generate returns the PEM of a new private key.
func Generate() []byte {
	seed := make([]byte, ed25519.SeedSize)
	_, _ = rand.Read(seed)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: append([]byte(privatePrefix), seed...)})
}

// Warm builds the tables that a process's first key needs, which takes a millisecond or two.
func Warm() { ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)) }

// Parse reads the PEM of a private key.
func Parse(text []byte) (*Key, error) {
	seed, ok := decode(text, privatePrefix)
	if !ok {
		return nil, errors.New("it is not one Ed25519 private key in PEM")
	}
	return &Key{private: ed25519.NewKeyFromSeed(seed), tagging: mac(seed, []byte("cordon-tag-v1"))}, nil
}

// ParsePublic reads the PEM of a public key.
func ParsePublic(text []byte) (Public, error) {
	if bytes.Contains(text, []byte("PRIVATE KEY")) {
		return Public{}, errors.New("it is a private key, which should stay on its machine")
	}
	key, ok := decode(text, publicPrefix)
	if !ok {
		return Public{}, errors.New("it is not one Ed25519 public key in PEM")
	}
	return Public(key), nil
}

func decode(text []byte, prefix string) ([]byte, bool) {
	block, rest := pem.Decode(text)
	if second, _ := pem.Decode(rest); block == nil || second != nil {
		return nil, false
	}
	key, ok := bytes.CutPrefix(block.Bytes, []byte(prefix))
	return key, ok && len(key) == ed25519.SeedSize
}

// Public returns the key that checks k's signatures.
func (k *Key) Public() Public { return Public(k.private[ed25519.SeedSize:]) }

// Sign returns the signature of message, which is the same every time.
func (k *Key) Sign(message []byte) []byte { return ed25519.Sign(k.private, message) }

// Tag returns an HMAC of message. Only k can check one, but in a hundredth of a signature's time.
func (k *Key) Tag(message []byte) []byte { return mac(k.tagging, message) }

func mac(key, message []byte) []byte {
	h := hmac.New(sha256.New, key)
	h.Write(message)
	return h.Sum(nil)
}

// Verify reports whether signature is p's for message.
func (p Public) Verify(message, signature []byte) bool {
	return ed25519.Verify(p[:], message, signature)
}

// PEM returns p as ParsePublic reads it.
func (p Public) PEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: p.der()}))
}

// Fingerprint is the SHA-256 of p's DER.
func (p Public) Fingerprint() string {
	sum := sha256.Sum256(p.der())
	return "sha256:" + hex.EncodeToString(sum[:])
}

func (p Public) der() []byte { return append([]byte(publicPrefix), p[:]...) }
