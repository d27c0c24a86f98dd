package egress_test

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cordon/internal/egress"
)

// The test certificate covers the subdomains of example.com.
const first, second = "https://a.example.com", "https://b.example.com"

// site answers with its host and the credentials it got, or redirects to ?to=, or ?hops= times.
func site(w http.ResponseWriter, r *http.Request) {
	hops, _ := strconv.Atoi(r.URL.Query().Get("hops"))
	switch to := r.URL.Query().Get("to"); {
	case to != "":
		http.Redirect(w, r, to, http.StatusTemporaryRedirect)
	case hops > 0:
		http.Redirect(w, r, fmt.Sprint("/?hops=", hops-1), http.StatusFound)
	case r.URL.Path == "/stall":
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	default:
		fmt.Fprint(w, r.Host, " ", r.Header.Get("Authorization"), r.Header.Get("X-Api-Key"))
	}
}

// served is a world in which first and second are the test's own server, under a private authority.
func served(t *testing.T, network string) *world {
	server := httptest.NewUnstartedServer(http.HandlerFunc(site))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	bundle := filepath.Join(t.TempDir(), "ca.pem")
	w := newWorld(t, fmt.Sprintf("ca_bundle = %q\n%s", bundle, network))
	w.must(os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	w.names = map[string]string{"a.example.com": "11.0.0.1", "b.example.com": "11.0.0.1", "lan.example.com": "10.0.0.1"}
	w.servers["11.0.0.1:443"], w.servers["10.0.0.1:443"] = server.Listener.Addr().String(), server.Listener.Addr().String()
	return w
}

// ask sends a request with credentials, or with a body if the method is POST.
func (w *world) ask(c *egress.Client, method, address string) (string, error) {
	var content io.Reader
	if method == http.MethodPost {
		content = strings.NewReader("data")
	}
	request, err := http.NewRequestWithContext(w.Context(), method, address, content)
	w.must(err)
	if content == nil {
		request.Header = http.Header{"Authorization": {"token"}, "X-Api-Key": {"+key"}}
	}
	request.Host = "other.example.com"
	response, err := c.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return string(data), err
}

func (w *world) answers(c *egress.Client, address, want string) {
	w.Helper()
	if got, err := w.ask(c, http.MethodGet, address); got != want || err != nil {
		w.Errorf("%s gave %q, %v; want %q", address, got, err, want)
	}
}

func (w *world) refuses(c *egress.Client, method, address string, parts ...string) {
	w.Helper()
	_, err := w.ask(c, method, address)
	if w.refused(err, parts...); err != nil && strings.Contains(err.Error(), "hunter2") {
		w.Errorf("a query is shown: %v", err)
	}
}

func TestServiceIsBoundToItsOrigin(t *testing.T) {
	w := served(t, "")
	c := w.open().Service(first + "/v1")
	w.answers(c, first, "a.example.com token+key")
	w.refuses(c, "GET", second, "bound")
	w.refuses(c, "GET", first+"?hops=1", "redirect")
}

func TestRedirects(t *testing.T) {
	w := served(t, "")
	c := w.open().Downloads(first)
	w.answers(c, first+"?hops=5", "a.example.com token+key")
	w.answers(c, first+"?to="+second, "b.example.com ")
	w.answers(c, first+"?to="+second+"?to="+first, "a.example.com ")
	w.answers(c.WithLogin(second+"/token"), second, "b.example.com token+key")
	w.refuses(c, "GET", second, "bound")
	w.refuses(c, "POST", second, "bound")
	w.refuses(c, "POST", first+"?to="+second, "redirect")
	w.refuses(c, "GET", first+"?hops=6", "limit of 5")
	w.refuses(c, "GET", first+"?to=http://localhost:8", "not encrypted")
	w.refuses(c, "GET", first+"?to=https://localhost:8", "private_origins")
	w.refuses(c, "GET", first+"?to=https://lan.example.com?sig=hunter2", "https://lan.example.com", "redirect from "+first)
	w.refuses(c.WithLogin("https://localhost:8"), "GET", "https://localhost:8", "private_origins")

	w = served(t, "mode = 'allowlist'\nallowed_origins = ['"+first+"']")
	w.refuses(w.open().Downloads(first), "GET", first+"?to="+second+"?sig=hunter2", second, "allowed_origins")
}

func TestUnknownAuthority(t *testing.T) {
	w := served(t, "")
	w.configure("")
	w.refuses(w.open().Service(first), "GET", first, "x509", "network.ca_bundle")
	w.configure(fmt.Sprintf("ca_bundle = %q", w.file))
	if _, err := egress.New(w.options()); err == nil || !strings.Contains(err.Error(), "no PEM certificate") {
		t.Errorf("a bundle without certificates gave %v", err)
	}
}

func TestPolicyChange(t *testing.T) {
	for change, want := range map[string]string{"mode = 'local-only'": "has changed", "mode = ": "no longer be read"} {
		w := served(t, "")
		c := w.open().Service(first)
		w.answers(c, first, "a.example.com token+key")
		before, err := os.ReadFile(w.file)
		w.must(err)
		w.configure(change)
		w.refuses(c, "GET", first, want)
		w.must(os.WriteFile(w.file, before, 0o600))
		w.refuses(c, "GET", first, want)
	}
}

func TestProxy(t *testing.T) {
	w := served(t, "proxy = 'http://proxy.test:3128'\nprivate_origins = ['https://lan.example.com']")
	tunnels, origin := make(chan string, 9), w.servers["11.0.0.1:443"]
	proxy := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.Host == "login.example.com:443" {
			rw.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		tunnels <- r.Method + " " + r.Host + r.Header.Get("Authorization")
		far, err := net.Dial("tcp", origin)
		if err != nil {
			return
		}
		defer far.Close()
		near, _, _ := rw.(http.Hijacker).Hijack()
		defer near.Close()
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, near) }()
		_, _ = io.Copy(near, far)
	}))
	defer proxy.Close()
	w.names["proxy.test"], w.names["inner.example.com"], w.servers["10.0.0.2:3128"] = "10.0.0.2", "10.0.0.1", proxy.Listener.Addr().String()
	transport := w.open()
	for _, host := range []string{"a.example.com", "unresolved.example.com", "lan.example.com"} {
		w.answers(transport.Service("https://"+host), "https://"+host, host+" token+key")
	}
	for address, want := range map[string]string{"https://inner.example.com": "private_origins", "https://login.example.com": "wants a login"} {
		w.refuses(transport.Service(address), "GET", address, want)
	}
	if len(tunnels) != 2 || <-tunnels != "CONNECT a.example.com:443" || slices.Contains(w.dialled, "11.0.0.1:443") {
		t.Errorf("wrong tunnels; dialled %q", w.dialled)
	}
}

func TestAmbientProxyIsIgnored(t *testing.T) {
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "ALL_PROXY"} {
		t.Setenv(name, "http://ambient.test:3128")
	}
	w := served(t, "")
	w.answers(w.open().Service(first), first, "a.example.com token+key")
	if !slices.Equal(w.dialled, []string{"11.0.0.1:443"}) {
		t.Errorf("dialled %q", w.dialled)
	}
}

func TestAStreamCanBeEnded(t *testing.T) {
	for _, how := range []string{"cancel", "close", "silence"} {
		w := served(t, "")
		o := w.options()
		if how == "silence" {
			o.Silence = time.Second
		}
		transport := w.openWith(o)
		ctx, cancel := context.WithCancel(t.Context())
		d, err := transport.Service(first).Get(ctx, first+"/stall", "")
		w.must(err)
		map[string]func(){"cancel": cancel, "close": transport.Close, "silence": func() {}}[how]()
		_, err = io.ReadAll(d)
		if ended := errors.Is(err, context.Canceled); err == nil || ended == (how == "silence") || !ended && !strings.Contains(err.Error(), "sent nothing") {
			t.Errorf("%s gave %v", how, err)
		}
		cancel()
		w.must(d.Close())
	}
}
