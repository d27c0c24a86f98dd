package providertest

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

func embeds(path string) bool { return path == "/v1/embeddings" || path == "/api/embed" }

// BagOfWords embeds a text as the sum of a fixed direction for each word. Words count as the same if their
// first four letters are, so "authorise" is near "authentication", which no search by keyword would find.
func BagOfWords(text string) []float32 {
	vector := make([]float32, 8*sha256.Size)
	vector[0] = 0.5 // so that no sum is zero
	for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		sum := sha256.Sum256(fmt.Appendf(nil, "%.4s", word))
		for i := range vector {
			vector[i] += float32(sum[i/8]>>(i%8)&1)*2 - 1
		}
	}
	return vector
}

// Embedded returns each text that the server was asked to embed so far.
func (s *Server) Embedded() (texts []string) {
	for _, r := range s.All() {
		if embeds(r.Path) {
			for _, input := range gjson.Get(r.Body, "input").Array() {
				texts = append(texts, input.Str)
			}
		}
	}
	return texts
}

func (s *Server) nextFault(body string) (fault Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.EmbedLog != nil {
		fmt.Fprintln(s.EmbedLog, strings.TrimSpace(body))
	}
	if len(s.faults) > 0 {
		fault, s.faults = s.faults[0], s.faults[1:]
	}
	return fault
}

func (s *Server) embed(w http.ResponseWriter, r *http.Request, body string) {
	w.Header().Set("Content-Type", "application/json")
	switch fault, name := s.nextFault(body), gjson.Get(body, "model").Str; {
	case fault.Hang:
		<-r.Context().Done()
	case fault.Status != 0:
		w.Header().Set("Retry-After", fault.RetryAfter)
		fail(w, r.URL.Path, fault.Status, fault.Error)
	case fault.Raw != "":
		fmt.Fprint(w, fault.Raw)
	case strings.HasPrefix(name, "missing"):
		fail(w, r.URL.Path, http.StatusNotFound, fmt.Sprintf("model '%s' not found", name))
	default:
		s.vectors(w, r.URL.Path, gjson.Get(body, "input").Array())
	}
}

func (s *Server) vectors(w http.ResponseWriter, path string, inputs []gjson.Result) {
	embed := s.Embed
	if embed == nil {
		embed = BagOfWords
	}
	var vectors [][]float32
	var items []object
	for i, input := range inputs {
		vector := embed(input.Str)
		if vector == nil || input.Str == "" {
			fail(w, path, http.StatusBadRequest, "invalid input")
			return
		}
		vectors, items = append(vectors, vector), append(items, object{"object": "embedding", "index": i, "embedding": vector})
	}
	if path == "/api/embed" {
		fmt.Fprint(w, text(object{"embeddings": vectors}))
	} else {
		fmt.Fprint(w, text(object{"object": "list", "data": items}))
	}
}
