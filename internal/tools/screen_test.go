package tools

import (
	"strings"
	"testing"

	"cordon/internal/shield"
	"cordon/policy"
)

func TestAWithheldResultKeepsItsOtherNotices(t *testing.T) {
	const key, held = "key-of-the-provider", ".envrc was set aside"
	r := screened(shield.New(policy.Shield{Mode: "off"}, key), Result{Text: key, Data: []byte(`{}`), Notices: []string{"about " + key, held}})
	if !r.Withheld || r.Data != nil || strings.Contains(r.Text, key) || !strings.Contains(r.Text, held) || len(r.Notices) != 2 || r.Notices[0] != held {
		t.Errorf("%+v", r)
	}
}

func TestTheStructuredFormIsScreenedToo(t *testing.T) {
	const key = "key-of-the-provider"
	if r := screened(shield.New(policy.Shield{Mode: "off"}, key), Result{Text: "done", Data: []byte(`{"a": "` + key + `"}`)}); !r.Withheld || r.Data != nil {
		t.Errorf("%+v", r)
	}
}
