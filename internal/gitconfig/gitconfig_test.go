package gitconfig

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

var samples = []string{
	"[core]\n\tbare = false\n\tfileMode\n",
	"\ufeff[Core]\r\n  HooksPath = \"a b\" ; comment\r\n",
	"[remote \"Ori\\\"gin\"] url = x#y\n[a.B]\nk=v",
	"[a]\nk = one \\\n two \"three ; \\t\\n\\\\\" four  \n# [b]\n; k = 2\nempty =\n",
	"[url \"https://example.test/a.b\"]\ninsteadOf = x:\n[a][b]k=1\n",
}

func listing(entries []Entry) string {
	var b strings.Builder
	for _, e := range entries {
		if b.WriteString(e.Key()); !e.Bare {
			b.WriteString("\n" + e.Value)
		}
		b.WriteByte(0)
	}
	return b.String()
}

func gitListing(data string) (string, error) {
	cmd := exec.Command("git", "config", "--file", "-", "--list", "-z")
	cmd.Stdin = strings.NewReader(data)
	out, err := cmd.Output()
	return string(out), err
}

func TestAgreesWithGit(t *testing.T) {
	for _, sample := range append(samples, "[a\nk=1", "[a]\nk = \"open\n", "[a]\nk = \\q\n", "[a]\n1k = 1\n", "[a \"b]\n") {
		want, wantErr := gitListing(sample)
		entries, err := Parse([]byte(sample))
		if (err != nil) != (wantErr != nil) || err == nil && listing(entries) != want {
			t.Errorf("%q: got %q, %v; Git gives %q, %v", sample, listing(entries), err, want, wantErr)
		}
		if again, _ := gitListing(string(Encode(entries))); err == nil && again != want {
			t.Errorf("%q: Git reads the encoded file as %q", sample, again)
		}
	}
}

func FuzzRoundTrip(f *testing.F) {
	for _, sample := range samples {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, data string) {
		entries, err := Parse([]byte(data))
		if err != nil {
			if entries != nil || !ShowsCredentials([]byte(data)) {
				t.Fatal("a file that does not parse was taken at its word")
			}
			return
		}
		entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.Section == "" })
		if again, err := Parse(Encode(entries)); err != nil || !slices.Equal(again, entries) {
			t.Fatalf("%+v came back as %+v, %v", entries, again, err)
		}
	})
}

func TestReplaceKeepsTheUsersBytes(t *testing.T) {
	const before = "# mine\n[core]\n  bare = false ; why\n[branch \"old\"]\n\tremote = origin\n[branch \"b\"]\n\tremote = origin\n\tdescription = x"
	got, err := Replace([]byte(before), map[string]bool{"branch.old.remote": true, "branch.b.remote": true},
		[]Entry{{Section: "branch", Subsection: `a"b`, Name: "remote", Value: "."}})
	const want = "# mine\n[core]\n  bare = false ; why\n[branch \"b\"]\n\tdescription = x\n[branch \"a\\\"b\"]\n\tremote = .\n"
	if err != nil || string(got) != want {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestCredentials(t *testing.T) {
	for _, secret := range []string{
		"[remote \"o\"]\nurl = https://hush@example.test/r", "[remote \"o\"]\npushurl = https://me:hu/sh+hush@example.test/r",
		"[url \"https://x:hush@example.test/\"]\ninsteadOf = x", "[remote \"o\"]\nurl = ssh://me:hush@example.test/r",
		"[remote \"o\"]\nurl = https://example.test/r?key=hush", "[http \"https://example.test\"]\nextraHeader = hush",
		"[github]\ntoken = hush", "[sendemail]\nsmtpPass = hush", "[x]\napiKey = hush", "# url = https://me:hush@example.test/r\n",
		"[a]\nb = c # password hush\n",
	} {
		entries, err := Parse([]byte(secret))
		if clean := Encode(WithoutCredentials(entries)); err != nil || !ShowsCredentials([]byte(secret)) || strings.Contains(string(clean), "hush") {
			t.Errorf("%q shows as %q, %v", secret, clean, err)
		}
	}
	const harmless = "[remote \"o\"]\nurl = ssh://git@example.test/r\nurl = git@example.test:r\nurl = https://example.test/@scope/r\n[branch \"fix-token\"]\nmerge = refs/heads/fix-token\n"
	entries, _ := Parse([]byte(harmless))
	if ShowsCredentials([]byte(harmless)) || !slices.Equal(WithoutCredentials(entries), entries) {
		t.Errorf("a harmless file was changed to %s", Encode(WithoutCredentials(entries)))
	}
}
