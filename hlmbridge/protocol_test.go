package hlmbridge

import (
	"strings"
	"testing"
)

const goodReply = `{"version":1,"progress":"a"}` + "\n" + `{"version":1,"result":{}}` + "\n"

func TestReplies(t *testing.T) {
	for text, want := range map[string]string{
		goodReply:                       "",
		"":                              "no answer",
		`{"version":1,"progress":"a"}`:  "no answer",
		`{"version":2,"result":{}}`:     "protocol 2",
		"warning\n" + goodReply:         "not JSON",
		goodReply + goodReply:           "more followed",
		strings.Repeat("x", maxReply+1): "over the limit",
	} {
		_, err := readReplies(strings.NewReader(text), func(string) {})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: %v; want %q", text, err, want)
		}
	}
}

func FuzzReplies(f *testing.F) {
	f.Add(goodReply)
	f.Add(`{"version":1,"error":{"code":"a"}}` + "\nx")
	f.Fuzz(func(t *testing.T, text string) {
		r, err := readReplies(strings.NewReader(text), func(string) {})
		if answered := r.Result != nil || r.Error != nil; answered != (err == nil) || answered && r.Version != protocolVersion {
			t.Errorf("%+v, %v", r, err)
		}
	})
}

func TestTextAsEditorsSaveIt(t *testing.T) {
	for saved, want := range map[string]string{"é": "é", "\ufeffé": "é", "\xff\xfe\xe9\x00": "é", "\xe9": "not UTF-8", strings.Repeat(" ", MaxText+1): "limit"} {
		got, err := ReadText(strings.NewReader(saved))
		if string(got) != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%.20q: %q, %v", saved, got, err)
		}
	}
}
