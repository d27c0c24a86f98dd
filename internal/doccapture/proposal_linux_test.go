package doccapture_test

import (
	"context"
	"strings"
	"testing"

	"cordon/internal/reason"
	"cordon/internal/tools"
)

func TestWritesWhatHolds(t *testing.T) {
	answer := propose(cite("src/a.go", 1, 3, "package src\n\nconst"), edit("docs/guide.md", "# Guide\n\n3 回", "# Guide\n\n5 回 🎉\nMore"), create("docs/deep/new.md", "# New\n"))
	answer.Text = "Here it is:\n```json\n" + answer.Text + "\n```"
	p := newProject(t, "", `mkdir docs/deep; printf '\357\273\277# Guide\r\n\r\n3 回\r\n' > docs/guide.md; printf '\357\273\277package src\r\n\r\nconst A = 1\r\n' > src/a.go; git add .`,
		call("read", "docs/guide.md"), answer)
	result := p.succeeds()
	p.equal(p.sh("cat docs/guide.md docs/deep/new.md"), "\ufeff# Guide\r\n\r\n5 回 🎉\r\nMore\r\n# New\n")
	p.equal(p.sh("git diff --name-only; git ls-files -o"), "docs/guide.md\ndocs/deep/new.md\n")
	p.equal(result.Checkpoint != "" && result.Pages[0].Written && result.Pages[1].Written, true)
}

func TestTheDiffEndsANameWithASpace(t *testing.T) {
	p := newProject(t, "", "echo old > 'docs/a b.md'", call("read", "docs/a b.md"), propose(edit("docs/a b.md", "old", "new")))
	p.options.DryRun = true
	diff := p.succeeds().Diff
	p.equal(strings.HasPrefix(diff, "--- a/docs/a b.md\t\n+++ b/docs/a b.md\t\n"), true)
	p.equal(p.sh("git apply <<END\n"+diff+"END\ncat 'docs/a b.md'"), "new\n")
}

func TestWherePagesMayBe(t *testing.T) {
	p := newProject(t, `docs.dirs = ["handbook"]`, "rm -r docs; mkdir handbook src/docs",
		call("list", "docs"), reply{Expect: "no such directory", Text: "{}"})
	p.equal(len(p.succeeds().Lines()), 0)
	p.sh("test ! -e docs")
	for _, page := range []string{"docs/a.md", "handbook/a.md", "src/docs/a.md"} {
		p.server.Add(propose(create(page, "text\n")))
		p.succeeds()
		p.equal(p.sh("cat "+page), "text\n")
	}
	p.server.Add(call("read", "README.md"), propose(edit("README.md", "Project", "Retrier")))
	p.succeeds()
	p.equal(p.sh("cat README.md"), "# Retrier\n")
}

func TestNoNewPageIsIgnored(t *testing.T) {
	for _, script := range []string{"echo new.md > docs/.gitignore", "rm -r docs; echo /docs/ > .gitignore"} {
		newProject(t, "", script, propose(create("docs/new.md", "text"))).refuses("docs_destination_invalid", "Git ignores")
	}
}

func TestRefusesTheWholeProposal(t *testing.T) {
	p := newProject(t, "docs.max_edits = 2\ndocs.max_result_bytes = 2000\npaths.read_only = ['docs/fixed.md']",
		"echo x > docs/fixed.md; echo x > docs/unread.md; echo x > src/notes.md; mkdir docs/dir.md; ln -s gone.md docs/dangling.md; ln -s ../other docs/link")
	sound, page := edit("docs/guide.md", "3", "5"), create("docs/new.md", "text")["creates"].([]object)[0]
	for _, c := range []struct {
		code    reason.Code
		message string
		answer  reply
	}{
		{"docs_citation_invalid", "not in lines", propose(sound, cite("src/a.go", 3, 3, "Retries = 6"))},
		{"docs_citation_invalid", "not in lines", propose(sound, cite("src/a.go", 1, 2, "Retries = 5"))},
		{"docs_citation_invalid", "not in lines", propose(sound, cite("src/a.go", 3, 3, " "))},
		{"docs_citation_invalid", "no lines", propose(sound, cite("src/a.go", 3, 4, "Retries"))},
		{"docs_citation_invalid", "no lines", propose(sound, cite("src/a.go", 0, 3, "Retries"))},
		{"docs_citation_invalid", "not shown", propose(sound, cite("src/b.go", 1, 1, "sibling"))},
		{"docs_citation_invalid", "not shown", propose(sound, cite("user:1", 1, 1, "yes"))},
		{"docs_citation_invalid", "rests on", propose(sound, object{"findings": nil})},
		{"docs_citation_invalid", "needs", propose(sound, object{"findings": []object{{"claim": "x", "status": "observed"}}})},
		{"docs_replacement_invalid", "not in the file", propose(edit("docs/guide.md", "retries  3", "x"))},
		{"docs_replacement_invalid", "times", propose(edit("docs/guide.md", "i", "x"))},
		{"docs_destination_invalid", "may edit", propose(edit("src/a.go", "5", "3"))},
		{"docs_destination_invalid", "may edit", propose(edit("src/notes.md", "x", "y"))},
		{"docs_destination_invalid", "may edit", propose(edit("docs/unread.md", "x", "y"))},
		{"docs_destination_invalid", "fixed.md", propose(create("docs/new.md", "text"), edit("docs/fixed.md", "x", "y"))},
		{"docs_destination_invalid", "place", propose(create("docs/../new.md", "text"))},
		{"docs_destination_invalid", "place", propose(create("docs/missing/new.md", "text"))},
		{"docs_destination_invalid", "place", propose(create("docs/link/new.md", "text"))},
		{"docs_destination_invalid", "place", propose(create("docs/AGENTS.md", "text"))},
		{"docs_destination_invalid", "place", propose(create("docs/new.sh", "text"))},
		{"docs_destination_invalid", "directory", propose(sound, create("docs/dir.md", "text"))},
		{"docs_page_exists", "unread.md", propose(sound, create("docs/unread.md", "text"))},
		{"docs_page_exists", "dangling.md", propose(sound, create("docs/dangling.md", "text"))},
		{"docs_content_unsafe", "Shield", propose(create("docs/new.md", token))},
		{"docs_content_unsafe", "UTF-8", propose(create("docs/new.md", "a\x00"))},
		{"docs_content_unsafe", "generated", propose(edit("docs/guide.md", "# Guide", "<!-- DO NOT EDIT -->"))},
		{"docs_proposal_malformed", "twice", propose(object{"creates": []object{page, page}})},
		{"docs_proposal_malformed", "approved", propose(sound, object{"approved": true})},
		{"docs_proposal_malformed", "more than one", reply{Text: "{} {}"}},
		{"docs_proposal_malformed", "not a JSON", reply{Text: "All done."}},
		{"docs_over_budget", "max_edits", propose(sound, object{"creates": []object{page, page}})},
		{"docs_over_budget", "max_result_bytes", propose(create("docs/new.md", strings.Repeat("a ", 1000)))},
	} {
		p.server.Add(call("read", "docs/guide.md", "docs/fixed.md", "src/notes.md"), c.answer)
		p.refuses(c.code, c.message)
	}
}

func TestRechecksAfterTheQuestion(t *testing.T) {
	for meanwhile, code := range map[string]reason.Code{
		"echo '// more' >> src/a.go": "docs_source_changed",
		"echo mine >> docs/guide.md": "docs_source_changed",
		"echo mine > docs/new.md":    "docs_page_exists",
	} {
		p := newProject(t, "", "", call("read", "docs/guide.md"), propose(edit("docs/guide.md", "3", "5"), create("docs/new.md", "text")))
		var left string
		p.mode, p.options.User.Approve = "suggest", func(_ context.Context, a tools.Approval) (bool, error) {
			p.sh(meanwhile)
			left = p.state()
			return strings.Contains(a.Detail, "+It retries 5 times.") && strings.Contains(a.Detail, "+text"), nil
		}
		result, _ := p.run()
		p.equal(result.Reason, code)
		p.equal(p.state(), left)
	}
}

func TestKeepsToTheMode(t *testing.T) {
	p := newProject(t, "", "", propose(create("docs/new.md", "text")), propose(create("docs/new.md", "text")))
	p.mode = "plan"
	p.refuses("docs_denied", "read-only")
	p.mode = "suggest"
	p.refuses("docs_needs_word", "nobody to ask")
	p.equal(p.sent(), "")
	p.options.User.Approve = func(context.Context, tools.Approval) (bool, error) { return false, nil }
	p.refuses("docs_needs_word", "said no")
	p.mode, p.options.DryRun = "full-auto", true
	p.equal(strings.Contains(p.succeeds().Diff, "+text"), true)
	p.sh("test ! -e docs/new.md")
}
