package cgroup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/godbus/dbus/v5"
)

const systemd = "org.freedesktop.systemd1"

// Adopt gives the box's first process a group with systemd's help, if New could not make one.
// Without a systemd that answers, the limits' mechanisms stay empty.
//
// A scope brings the process into the caller's part of the tree, but it does not stay there:
// systemd deletes a scope as soon as it is empty, and with it the only record of an OOM kill.
func (g *Group) Adopt(ctx context.Context, pid int) {
	if !g.scope {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	unit := prefix + rand.Text() + ".scope"
	if startScope(ctx, unit, pid) != nil {
		return
	}
	scope := membership(strconv.Itoa(pid))[""]
	if filepath.Base(scope) != unit {
		return
	}
	dir, err := g.makeV2(filepath.Join(mountPoint, filepath.Dir(scope)))
	if err == nil && set(filepath.Join(dir, leaf), "cgroup.procs", pid) == nil {
		g.confirm(dir)
	}
}

func startScope(ctx context.Context, unit string, pid int) error {
	bus, err := connect(ctx)
	if err != nil {
		return err
	}
	defer bus.Close()
	signals := make(chan *dbus.Signal, 16)
	bus.Signal(signals)
	// Systemd tells a job's requester how it ended, with no need to subscribe.
	if err := bus.AddMatchSignalContext(ctx, dbus.WithMatchSender(systemd), dbus.WithMatchMember("JobRemoved")); err != nil {
		return err
	}

	type property struct {
		Name  string
		Value dbus.Variant
	}
	v := dbus.MakeVariant
	properties := []property{
		{"Description", v("Cordon step")},
		{"PIDs", v([]uint32{uint32(pid)})},
		{"CollectMode", v("inactive-or-failed")},
		{"Delegate", v(true)}, // turns on every controller that the caller may use, for the scope's siblings too
	}
	var job dbus.ObjectPath
	err = bus.Object(systemd, "/org/freedesktop/systemd1").CallWithContext(ctx,
		"org.freedesktop.systemd1.Manager.StartTransientUnit", 0, unit, "fail", properties, []struct {
			Name       string
			Properties []property
		}{}).Store(&job)
	if err != nil {
		return err
	}
	// The bus closes the channel when the context ends.
	for signal := range signals {
		if len(signal.Body) == 4 && signal.Body[1] == job {
			return nil
		}
	}
	return errors.New("systemd did not finish starting the scope")
}

// connect dials the caller's own bus at its fixed place. An address from the environment could be remote.
func connect(ctx context.Context) (*dbus.Conn, error) {
	uid, socket := os.Geteuid(), "/run/dbus/system_bus_socket"
	if uid != 0 {
		socket = fmt.Sprintf("/run/user/%d/bus", uid)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	bus, err := dbus.NewConn(conn, dbus.WithContext(ctx))
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	if err = bus.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(uid))}); err == nil {
		err = bus.Hello()
	}
	if err != nil {
		return nil, errors.Join(err, bus.Close())
	}
	return bus, nil
}
