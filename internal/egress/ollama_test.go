package egress_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"cordon/internal/egress"
)

func TestPlainHTTPIsForOllamaAlone(t *testing.T) {
	const granted, other, named, linkLocal = "http://10.0.0.7:11434", "http://10.0.0.8:11434", "http://box.test:11434", "http://169.254.0.1:11434"
	w := newWorld(t, "private_origins = ['"+strings.Join([]string{granted, named, linkLocal}, "', '")+"']")
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	w.names["box.test"] = "10.0.0.7"
	w.servers["10.0.0.7:11434"], w.servers["10.0.0.8:11434"] = server.Listener.Addr().String(), server.Listener.Addr().String()
	transport := w.open()
	send := func(c *egress.Client, address string, document []byte) error {
		body, err := egress.API{Client: c}.Send(t.Context(), address, document)
		if err == nil {
			err = body.Close()
		}
		return err
	}

	w.refused(send(transport.Service(granted), granted, nil), "not encrypted")
	w.refused(send(transport.Ollama(other), other, nil), "private_origins")
	for _, origin := range []string{named, linkLocal, "http://11.0.0.1:11434"} {
		w.refused(send(transport.Ollama(origin), origin, nil), "not encrypted")
		w.refused(send(transport.OllamaProbe(origin), origin+"/api/tags", nil), "not encrypted")
	}
	_, err := transport.Ollama(granted).WithPassword("me", "secret").Get(t.Context(), granted, "")
	w.refused(err, "no credentials")
	probe := transport.OllamaProbe(other)
	w.refused(send(probe, other+"/api/chat", nil), "not selected")
	w.refused(send(probe, other+"/api/tags?data", nil), "not selected")
	w.refused(send(probe, other+"/api/tags", []byte("{}")), "not selected")
	w.refused(send(probe, granted+"/api/tags", nil), "bound")
	if len(w.dialled)+len(w.lookups) > 0 {
		t.Fatalf("refused requests dialled %v and looked up %v", w.dialled, w.lookups)
	}
	w.must(send(transport.Ollama(granted), granted+"/api/chat", []byte("{}")))
	w.must(send(probe, other+"/api/version", nil))
}
