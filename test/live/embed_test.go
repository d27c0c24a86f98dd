//go:build live

package live

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cordon/internal/testenv/fixture"
)

// Ollama speaks both APIs.
func TestEmbeddings(t *testing.T) {
	dir, work, port := os.Getenv("CORDON_LIVE_DIR"), t.TempDir(), freePort(t)
	ollama, env := filepath.Join(dir, "ollama/bin/ollama"), []string{"HOME=" + work, "OLLAMA_HOST=127.0.0.1:" + port, "OLLAMA_NO_CLOUD=1"}
	serve(t, env, port, "/api/version", ollama, "serve")
	fixture.Must(t, os.WriteFile(work+"/Modelfile", []byte("FROM "+dir+"/embedder\n"), 0o600))
	output(t, env, ollama, "create", "embedder", "--file", work+"/Modelfile")
	t.Setenv("CORDON_POLICY", "")
	t.Setenv("OPENAI_API_KEY", "")
	t.Setenv("OLLAMA_HOST", "127.0.0.1:"+port)
	t.Setenv("OPENAI_BASE_URL", "http://127.0.0.1:"+port+"/v1")

	for _, name := range []string{"ollama/embedder", "openai/embedder"} {
		e, err := providers(t).OpenEmbedder(t.Context(), name)
		fixture.Must(t, err)
		texts := []string{"How do I undo a release?", "Roll back a bad deployment", "Simmer the lentils", strings.Repeat("too long ", 800)}
		vectors, err := e.Embed(t.Context(), texts, false)
		fixture.Must(t, err)
		var related, unrelated float32
		for i, x := range vectors[0] {
			related, unrelated = related+x*vectors[1][i], unrelated+x*vectors[2][i]
		}
		if t.Logf("%s: %.3f and %.3f", name, related, unrelated); len(vectors[0]) != 384 || related < unrelated+0.2 {
			t.Fail()
		}
	}
}
