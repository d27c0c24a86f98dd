package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"

	"cordon/internal/provider/providertest"
	"cordon/internal/testenv"
)

const isolatedVariable = "CORDON_TEST_ISOLATED"

// TestIsolated runs the scripts that use default addresses, in namespaces with no network and no /run but its own.
func TestIsolated(t *testing.T) {
	if os.Getenv(isolatedVariable) == "" {
		testenv.NeedNamespaces(t)
		t.Parallel()
		cmd := exec.Command("/proc/self/exe", "-test.v", "-test.run", "^TestIsolated$")
		cmd.Env = append(os.Environ(), isolatedVariable+"=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		}
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: TestIsolated/servers") {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	if addresses, err := net.InterfaceAddrs(); err != nil || len(addresses) > 0 {
		t.Fatalf("this is no new network namespace: %v, %v", addresses, err)
	}
	must(t, unix.Mount("tmpfs", "/run", "tmpfs", 0, ""))
	hosts := t.TempDir() + "/hosts"
	must(t, os.WriteFile(hosts, []byte("127.0.0.1 localhost api.anthropic.com api.openai.com\n"), 0o644))
	must(t, unix.Mount(hosts, "/etc/hosts", "", unix.MS_BIND, ""))
	must(t, addAddress("lo", netip.MustParsePrefix("127.0.0.1/8")))
	testscript.Run(t, testscript.Params{
		Dir: "testdata/isolated",
		Setup: func(env *testscript.Env) error {
			env.Vars, env.Cd = append(env.Vars, environment(t, env.WorkDir)...), env.WorkDir+"/p"
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"json": checkJSON,
			// attach PREFIX: makes every address of that network one of the namespace's own.
			"attach": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(addAddress("lo:1", netip.MustParsePrefix(args[0])))
			},
			"ollama": serveOllama,
			"hosted": serveHosted,
		},
	})
}

func addAddress(name string, address netip.Prefix) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq(name)
	set := func(what uint, value []byte) {
		if err == nil {
			err = request.SetInet4Addr(value)
		}
		if err == nil {
			err = unix.IoctlIfreq(fd, what, request)
		}
	}
	set(unix.SIOCSIFADDR, address.Addr().AsSlice())
	if set(unix.SIOCSIFNETMASK, net.CIDRMask(address.Bits(), 32)); err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

// serveOllama is `ollama HOST:PORT`. It adds a line to $WORK/seen for each request.
func serveOllama(ts *testscript.TestScript, _ bool, args []string) {
	listener, err := net.Listen("tcp", args[0])
	ts.Check(err)
	seen, err := os.OpenFile(ts.Getenv("WORK")+"/seen", os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	ts.Check(err)
	ts.Defer(func() { _, _ = listener.Close(), seen.Close() })
	scripted := providertest.New()
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(seen, "%s %s%s%s\n", r.Method, r.Host, r.URL, r.Header.Get("Authorization"))
			scripted.ServeHTTP(w, r)
		}))
	}()
}

// serveHosted is `hosted FILE`. It follows one script as both hosted providers, which $WORK/ca.pem trusts, and at port 8080.
func serveHosted(ts *testscript.TestScript, _ bool, args []string) {
	config, bundle, err := providertest.Hosted()
	ts.Check(errors.Join(err, os.WriteFile(ts.Getenv("WORK")+"/ca.pem", []byte(bundle), 0o600)))
	secure, err := tls.Listen("tcp", "127.0.0.1:443", config)
	ts.Check(err)
	plain, err := net.Listen("tcp", "127.0.0.1:8080")
	ts.Check(err)
	server := &http.Server{Handler: providertest.Scripted(ts, args[0])}
	ts.Defer(func() { _ = server.Close() })
	go func() { _ = server.Serve(secure) }()
	go func() { _ = server.Serve(plain) }()
}

func TestKeyPromptHasNoEcho(t *testing.T) {
	term := newTerminal(t)
	address, stop, err := startKeyring(term.dir + "/keyring")
	must(t, err)
	defer stop()
	configure(t, term.dir, "network.mode = 'local-only'")
	silent := func() bool {
		modes, err := unix.IoctlGetTermios(int(term.keyboard.Fd()), unix.TCGETS)
		return err == nil && modes.Lflag&unix.ECHO == 0
	}
	for keys, want := range map[string]string{"sk-typed-secret\n": "Stored the key", "sk-typed\x03": "cancelled"} {
		term.press("DBUS_SESSION_BUS_ADDRESS="+address+" cordon auth login anthropic\n", "Key for https://api.anthropic.com (not shown): ")
		testenv.Eventually(t, "the echo is off", silent)
		term.press(keys, want, "host> ")
		term.press("echo 'a''b'\n", "'a''b'", "ab", "host> ")
	}
	if text, _ := term.screen.Text(); strings.Contains(text, "sk-typed") {
		t.Error("the key was shown")
	}
	term.expect("cat ../keyring/*", "sk-typed-secret")
}
