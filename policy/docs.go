package policy

import (
	"fmt"
	"strings"
	"time"

	"cordon/internal/tomltext"
)

const (
	keyDocsAfterRun = "docs.after_run"
	keyDocsModel    = "docs.model"
	keyDocsDirs     = "docs.dirs"
	keyDocsTimeout  = "docs.timeout"
	keyDocsTurns    = "docs.max_turns"
	keyDocsContext  = "docs.max_context_bytes"
	keyDocsResult   = "docs.max_result_bytes"
	keyDocsFiles    = "docs.max_files"
	keyDocsEdits    = "docs.max_edits"
)

const (
	defaultDocsTurns   int64 = 20
	defaultDocsContext int64 = 120_000
	defaultDocsResult  int64 = 32_000
	defaultDocsFiles   int64 = 24
	defaultDocsEdits   int64 = 8
	maxDocsDirs              = 16
)

// Docs bounds a capture of documentation.
type Docs struct {
	AfterRun bool     // one follows each answer of `cordon agent`
	Model    string   // PROVIDER/NAME, or "" for the agent's
	Dirs     []string // beside those named docs
	Timeout  time.Duration

	MaxTurns                        int64
	MaxContextBytes, MaxResultBytes int64 // of a request, and of the proposal
	MaxFiles, MaxEdits              int64 // pages and sources to read, and pages to write
}

func readDocsTurns(raw any) (any, error)   { return integer(raw, 1, 40, "turns") }
func readDocsContext(raw any) (any, error) { return integer(raw, 1000, 500_000, "bytes") }
func readDocsResult(raw any) (any, error)  { return integer(raw, 1000, 100_000, "bytes") }
func readDocsFiles(raw any) (any, error)   { return integer(raw, 1, 64, "files") }
func readDocsEdits(raw any) (any, error)   { return integer(raw, 1, 20, "pages") }

func readDocsTimeout(raw any) (any, error) {
	return tomltext.Duration(raw, time.Second, 10*time.Minute, `"90s" or "5m"`)
}

func readDocsDir(s string) (string, error) {
	dir := strings.TrimSuffix(strings.TrimPrefix(s, "./"), "/")
	for name := range strings.SplitSeq(dir, "/") {
		if name == "" || strings.Trim(name, letters+digits+"_-") != "" {
			return "", fmt.Errorf(`%s is not a plain directory from the top of the workspace; use letters, digits, "_" and "-", as in "site/handbook"`, quote(s))
		}
	}
	return dir, nil
}

// docsModel is no way around a managed agent.model.
func (m *merger) docsModel() string {
	only, by := m.agreed(keyDocsModel)
	_, configured := get[string](m.user, keyDocsModel)
	if by == nil && (configured || m.flags.values[keyDocsModel] != nil) {
		only, by = m.agreed(keyModel)
	}
	return under(m, keyDocsModel, "", only, by, differs)
}

func (m *merger) docs(all []*layer) {
	m.policy.Docs = Docs{
		AfterRun:        m.permission(keyDocsAfterRun, false),
		Model:           m.docsModel(),
		Dirs:            m.union(keyDocsDirs, all),
		Timeout:         bounded(m, keyDocsTimeout, 3*time.Minute, looserLimit),
		MaxTurns:        bounded(m, keyDocsTurns, defaultDocsTurns, looserLimit),
		MaxContextBytes: bounded(m, keyDocsContext, defaultDocsContext, looserLimit),
		MaxResultBytes:  bounded(m, keyDocsResult, defaultDocsResult, looserLimit),
		MaxFiles:        bounded(m, keyDocsFiles, defaultDocsFiles, looserLimit),
		MaxEdits:        bounded(m, keyDocsEdits, defaultDocsEdits, looserLimit),
	}
}
