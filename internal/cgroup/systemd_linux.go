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

// Adopt asks systemd for a scope around the box's first process, if New could not make a group.
// Without a systemd that answers, the limits' mechanisms stay empty.
func (g *Group) Adopt(ctx context.Context, pid int) {
	if !g.scope {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	unit := prefix + rand.Text() + ".scope"
	if g.startScope(ctx, unit, pid) != nil {
		return
	}
	if path := membership(strconv.Itoa(pid))[""]; filepath.Base(path) == unit {
		g.confirm(filepath.Join(mountPoint, path))
	}
}

func (g *Group) startScope(ctx context.Context, unit string, pid int) error {
	bus, err := connect(ctx)
	if err != nil {
		return err
	}
	defer bus.Close()
	signals := make(chan *dbus.Signal, 16)
	bus.Signal(signals)
	if err := bus.AddMatchSignalContext(ctx, dbus.WithMatchMember("JobRemoved")); err != nil {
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
		// Delegation also keeps systemd from stopping the scope, and its counters, at an OOM kill.
		{"Delegate", v(true)},
		{"MemoryMax", v(uint64(g.limits.MemoryBytes))},
		{"MemorySwapMax", v(uint64(0))},
		{"TasksMax", v(uint64(g.limits.Pids))},
	}
	if g.limits.CPUs > 0 {
		properties = append(properties, property{"CPUQuotaPerSecUSec", v(uint64(g.quota() * (1e6 / cpuPeriod)))})
	}
	var job dbus.ObjectPath
	err = bus.Object("org.freedesktop.systemd1", "/org/freedesktop/systemd1").CallWithContext(ctx,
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
