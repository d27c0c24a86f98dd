package signkey

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"testing"
)

func TestKeysAreStandard(t *testing.T) {
	text := Generate()
	key, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	block, _ := pem.Decode(text)
	if private, err := x509.ParsePKCS8PrivateKey(block.Bytes); err != nil || !key.private.Equal(private) {
		t.Errorf("the private key: %v", err)
	}
	block, _ = pem.Decode([]byte(key.Public().PEM()))
	public, err := x509.ParsePKIXPublicKey(block.Bytes)
	if err != nil || !ed25519.Verify(public.(ed25519.PublicKey), []byte("text"), key.Sign([]byte("text"))) {
		t.Errorf("the public key: %v", err)
	}
	for _, bad := range []string{string(text), key.Public().PEM() + key.Public().PEM(), ""} {
		if _, err := ParsePublic([]byte(bad)); err == nil {
			t.Errorf("%q passed for one public key", bad)
		}
	}
}

func FuzzParsePublic(f *testing.F) {
	f.Add([]byte(Public{1}.PEM()))
	f.Add([]byte("-----BEGIN PUBLIC KEY-----\r\nMCowBQYDK2VwAyEA\r\n-----END PUBLIC KEY-----"))
	f.Fuzz(func(t *testing.T, text []byte) {
		key, err := ParsePublic(text)
		if err != nil {
			return
		}
		block, _ := pem.Decode(text)
		if standard, err := x509.ParsePKIXPublicKey(block.Bytes); err != nil || !ed25519.PublicKey(key[:]).Equal(standard) {
			t.Errorf("crypto/x509 reads %v, %v", standard, err)
		}
	})
}
