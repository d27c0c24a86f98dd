package main

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/godbus/dbus/v5"
	"github.com/rogpeppe/go-internal/testscript"
)

// keyringStandIn is a session bus with nothing on it but the part of a Secret Service that Cordon uses.
// It keeps each secret in a file of dir.
type keyringStandIn struct{ dir string }

// serveKeyring is the command `keyring`, whose secrets are the files in $WORK/keyring.
func serveKeyring(ts *testscript.TestScript, _ bool, _ []string) {
	address, stop, err := startKeyring(filepath.Join(ts.Getenv("WORK"), "keyring"))
	ts.Check(err)
	ts.Defer(stop)
	ts.Setenv("DBUS_SESSION_BUS_ADDRESS", address)
}

func startKeyring(dir string) (address string, stop func(), err error) {
	short, err := os.MkdirTemp("", "bus") // a socket's path has a limit
	if err = errors.Join(err, os.Mkdir(dir, 0o700)); err != nil {
		return "", nil, err
	}
	listener, err := net.Listen("unix", short+"/bus")
	if err != nil {
		return "", nil, err
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go keyringStandIn{dir}.serve(conn)
		}
	}()
	return "unix:path=" + short + "/bus", func() { _, _ = listener.Close(), os.RemoveAll(short) }, nil
}

func (k keyringStandIn) serve(conn io.ReadWriteCloser) {
	defer conn.Close()
	in := bufio.NewReader(conn)
	for line, err := in.ReadString('\n'); err == nil && line != "BEGIN\r\n"; line, err = in.ReadString('\n') {
		switch {
		case strings.Contains(line, "AUTH EXTERNAL"):
			fmt.Fprintf(conn, "OK %032d\r\n", 1)
		case strings.Contains(line, "AUTH"):
			fmt.Fprint(conn, "REJECTED EXTERNAL\r\n")
		default:
			fmt.Fprint(conn, "AGREE_UNIX_FD\r\n")
		}
	}
	for call, err := dbus.DecodeMessage(in); err == nil; call, err = dbus.DecodeMessage(in) {
		reply := dbus.Message{Type: dbus.TypeMethodReply, Body: k.answer(call), Headers: map[dbus.HeaderField]dbus.Variant{
			dbus.FieldReplySerial: dbus.MakeVariant(call.Serial()),
		}}
		if len(reply.Body) > 0 {
			reply.Headers[dbus.FieldSignature] = dbus.MakeVariant(dbus.SignatureOf(reply.Body...))
		}
		if reply.EncodeTo(conn, binary.LittleEndian) != nil {
			return
		}
	}
}

func (k keyringStandIn) answer(call *dbus.Message) []any {
	const none = dbus.ObjectPath("/")
	file := func(item any) string { return filepath.Join(k.dir, path.Base(fmt.Sprint(item))) }
	itemOf := func(attributes any) dbus.ObjectPath {
		return dbus.ObjectPath("/" + hex.EncodeToString([]byte(attributes.(map[string]string)["username"])))
	}
	switch target := call.Headers[dbus.FieldPath].Value(); call.Headers[dbus.FieldMember].Value() {
	case "Hello":
		return []any{":1.1"}
	case "Get":
		return []any{dbus.MakeVariant([]dbus.ObjectPath{})}
	case "OpenSession":
		return []any{dbus.MakeVariant(""), dbus.ObjectPath("/session")}
	case "Unlock":
		return []any{call.Body[0], none}
	case "CreateItem":
		item := itemOf(call.Body[0].(map[string]dbus.Variant)["org.freedesktop.Secret.Item.Attributes"].Value())
		_ = os.WriteFile(file(item), call.Body[1].([]any)[2].([]byte), 0o600)
		return []any{item, none}
	case "SearchItems":
		found := []dbus.ObjectPath{itemOf(call.Body[0])}
		if _, err := os.Stat(file(found[0])); err != nil {
			found = nil
		}
		return []any{found}
	case "GetSecret":
		value, _ := os.ReadFile(file(target))
		return []any{struct {
			Session           dbus.ObjectPath
			Parameters, Value []byte
			Type              string
		}{"/session", nil, value, "text/plain"}}
	case "Delete":
		_ = os.Remove(file(target))
		return []any{none}
	}
	return nil
}
