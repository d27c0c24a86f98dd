package receipt

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"

	"cordon/internal/journal"
	"cordon/internal/signkey"
	"cordon/internal/testenv/fixture"
)

const record = `{"id":"a1","outcome":"failed","exit_code":3,"limits":null,"image":"","later":{"list":[1,{"deep":true}],"text":"\u001b"}}`

func sample(t testing.TB) (*signkey.Key, []byte) {
	// The same in each process that fuzzes.
	key, err := signkey.Parse(fmt.Appendf(nil, "-----BEGIN %[1]s-----\nMC4CAQAwBQYDK2VwBCIEI%s\n-----END %[1]s-----\n", "PRIVATE KEY", strings.Repeat("A", 43)))
	fixture.Must(t, err)
	text, err := Export(t.Context(), journal.Sealed{Record: journal.Record{ID: "a1"}, Bytes: []byte(record)}, key)
	fixture.Must(t, err)
	return key, text
}

func TestRoundTrip(t *testing.T) {
	key, text := sample(t)
	o, err := Open(t.Context(), bytes.NewReader(text))
	if err != nil || o.Signer != key.Public() || string(o.Bytes) != record || *o.Record.ExitCode != 3 {
		t.Fatalf("%+v, %v", o, err)
	}
	fields, err := Fields(o.Bytes)
	want := [][]string{{"id", "a1"}, {"outcome", "failed"}, {"exit_code", "3"}, {"later.list.0", "1"}, {"later.list.1.deep", "true"}, {"later.text", "\x1b"}}
	if err != nil || !reflect.DeepEqual(fields, want) {
		t.Errorf("%q, %v", fields, err)
	}
	_, err = Fields([]byte(strings.Repeat("[", 5000) + strings.Repeat("]", 5000)))
	fixture.Fails(t, err, "too deeply")
}

func TestEveryByteCounts(t *testing.T) {
	_, text := sample(t)
	for i := range len(text) - 1 {
		changed := bytes.Clone(text)
		changed[i] ^= 1
		if _, err := Open(t.Context(), bytes.NewReader(changed)); err == nil {
			t.Errorf("byte %d can change: %s", i, changed[max(0, i-10):i+1])
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestRefusals(t *testing.T) {
	key, text := sample(t)
	var envelope dsse.Envelope
	fixture.Must(t, json.Unmarshal(text, &envelope))
	payload, _ := envelope.DecodeB64Payload()
	edited := func(from, to string) io.Reader { return strings.NewReader(strings.Replace(string(text), from, to, 1)) }
	signedAgain := func(from, to string) io.Reader {
		signers, _ := dsse.NewEnvelopeSigner(signer{key})
		again, err := signers.SignPayload(t.Context(), payloadType, bytes.Replace(payload, []byte(from), []byte(to), 1))
		fixture.Must(t, err)
		text, _ := json.Marshal(again)
		return bytes.NewReader(text)
	}
	forged := base64.StdEncoding.EncodeToString(bytes.Replace(payload, []byte("failed"), []byte("succeeded"), 1))
	for _, c := range []struct {
		file io.Reader
		want string
	}{
		{endless{}, "larger than"},
		{strings.NewReader(""), "not an envelope"},
		{strings.NewReader("null"), "0 signatures"},
		{strings.NewReader(string(text) + string(text)), "not an envelope"},
		{edited(envelope.Payload, forged), "does not match its signature"},
		{edited("{", `{"payload":"`+forged+`",`), "duplicate"},
		{edited("{", `{"Payload":"`+forged+`",`), "unknown"},
		{edited("[", "["+strings.Repeat("{},", maxSignatures)), "17 signatures"},
		{signedAgain(`"id":"a1"`, `"id":"a1","outcome":"succeeded"`), "duplicate"},
		{signedAgain("receipt:v1", "receipt:v2"), "upgrade Cordon"},
		{signedAgain(predicateType, "urn:example:other"), "not a receipt"},
		{signedAgain(record, "{}"), "no record"},
	} {
		_, err := Open(t.Context(), c.file)
		fixture.Fails(t, err, c.want)
	}
	_, err := Export(t.Context(), journal.Sealed{Integrity: journal.Fault{Detail: "was edited"}}, key)
	fixture.Fails(t, err, "was edited")
	_, err = Export(t.Context(), journal.Sealed{Record: journal.Record{Outcome: journal.Running}}, key)
	fixture.Fails(t, err, "still running")
}

// Whatever opens under the key's name holds the one record that it signed.
func FuzzOpen(f *testing.F) {
	key, text := sample(f)
	var indented bytes.Buffer
	fixture.Must(f, json.Indent(&indented, text, "", "\t"))
	for _, seed := range [][]byte{text, indented.Bytes(), text[:100], []byte(`{"signatures":[{}]}`), []byte(record)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		_, _ = Fields(text)
		o, err := Open(t.Context(), bytes.NewReader(text))
		if err != nil && !reflect.DeepEqual(o, Opened{}) || err == nil && o.Signer == key.Public() && string(o.Bytes) != record {
			t.Errorf("%+v, %v", o, err)
		}
	})
}
