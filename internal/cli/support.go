package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"cordon/images"
	"cordon/internal/journal"
	"cordon/internal/release"
	"cordon/policy"
	"cordon/runner"
	"cordon/sandbox"
)

// supportReport maps a fact's name to its value. Nothing is redacted, because nothing private is put in:
// a value is a number, a truth value, a version or one of Cordon's own words, and never an error's text.
type supportReport map[string]any

func (a *App) supportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "support",
		Short: "Print a report that is safe to share, offline",
		Long: `Run the checks of "cordon doctor", and print a report to attach to a request for help. Nothing is sent.
It holds versions, kernel settings, counts and outcomes. It holds no path, name, argument, variable, digest or
policy pattern, and no error message. The exit status is 0 whatever the checks find.`,
		Args: Arguments(0, 0),
	}
	asJSON := JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		r := a.Runner(runner.Config{})
		defer r.Close()
		report := supportReport{"cordon.version": release.Version, "cordon.go": runtime.Version()}
		report.addHost()
		report.addChecks(a.examine(cmd.Context(), r, false))
		report.addPolicy(r)
		report.addImages(r)
		report.addJournal(cmd.Context(), r)
		if *asJSON {
			return a.JSON(report)
		}
		var rows [][]string
		for _, name := range slices.Sorted(maps.Keys(report)) {
			rows = append(rows, []string{name, fmt.Sprint(report[name])})
		}
		return a.Table(rows)
	}
	return cmd
}

// leadingVersion drops what follows a version's numbers, where a builder may have put a name.
func leadingVersion(text string) string {
	return strings.TrimSuffix(text, strings.TrimLeft(text, "0123456789."))
}

func (report supportReport) addHost() {
	report["host.platform"], report["host.cpus"], report["host.root"] = runtime.GOOS+"/"+runtime.GOARCH, runtime.NumCPU(), os.Geteuid() == 0
	var name unix.Utsname
	if unix.Uname(&name) == nil {
		report["host.kernel"] = leadingVersion(unix.ByteSliceToString(name.Release[:]))
	}
	known := []string{"almalinux", "alpine", "amzn", "arch", "centos", "debian", "fedora", "nixos", "opensuse-leap", "rhel", "rocky", "ubuntu"}
	description, _ := os.ReadFile("/etc/os-release")
	for line := range strings.Lines(string(description)) {
		key, value, _ := strings.Cut(line, "=")
		if value = strings.Trim(value, "\"'\n"); key == "ID" && slices.Contains(known, value) {
			report["host.distribution"] = value
		} else if key == "VERSION_ID" {
			report["host.distribution_version"] = leadingVersion(value)
		}
	}
	for fact, file := range map[string]string{
		"max_user_namespaces": "/proc/sys/user/max_user_namespaces", "unprivileged_userns_clone": "/proc/sys/kernel/unprivileged_userns_clone",
		"apparmor_restricts_userns": "/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "selinux_enforcing": "/sys/fs/selinux/enforce",
	} {
		if data, err := os.ReadFile(file); err == nil {
			report["host."+fact] = leadingVersion(string(data))
		}
	}
	for fact, file := range map[string]string{"cgroup_v2": "/sys/fs/cgroup/cgroup.controllers", "systemd": "/run/systemd/system"} {
		_, err := os.Stat(file)
		report["host."+fact] = err == nil
	}
}

func (report supportReport) addChecks(found findings) {
	for _, f := range found {
		report["check."+f.Name] = f.Status + cause(f.err)
	}
}

// cause names the kind of a failure, if it is a known one, without the error's own text.
func cause(err error) string {
	for _, kind := range []error{policy.ErrTooOld, images.ErrUnsafe, images.ErrDamaged, images.ErrNotFound} {
		if errors.Is(err, kind) {
			return ": " + kind.Error()
		}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return ": " + unix.ErrnoName(errno)
	}
	return ""
}

func (report supportReport) addPolicy(r *runner.Runner) {
	s, err := r.SettingAnywhere()
	if err != nil {
		return // the checks say so
	}
	report["policy.managed"], report["policy.project"] = s.Policy.Managed(), s.Policy.Project.State
	// Text is private unless it is listed here, so a new key shows only as set.
	choices := []string{"execution.mode", "execution.engine", "execution.timeout", "network.mode", "shield.mode", "journal.retention", "journal.min_retention"}
	entries := map[string]int{}
	for _, setting := range s.Policy.Settings() {
		if setting.Layer == policy.LayerDefault {
			continue
		}
		var shown any = "set"
		switch value := setting.Value.(type) {
		case bool, int64, float64:
			shown = value
		case string:
			if slices.Contains(choices, setting.Key) {
				shown = value
			}
		case []string:
			entries[setting.Key+"."+setting.Layer] += len(value)
			continue
		case policy.Rule:
			entries[setting.Key+"."+setting.Layer]++
			continue
		}
		report["policy."+setting.Key+"."+setting.Layer] = shown
	}
	for name, count := range entries {
		report["policy."+name+".entries"] = count
	}
}

func (report supportReport) count(name string) {
	n, _ := report[name].(int)
	report[name] = n + 1
}

func (report supportReport) addImages(r *runner.Runner) {
	catalog, err := r.Images()
	var all []images.Info
	if err == nil {
		all, err = catalog.List()
	}
	if err != nil {
		report["images"] = "unreadable" + cause(err)
	}
	for _, info := range all {
		if report.count("images." + StoreName(info)); info.Damage != "" {
			report.count("images.damaged")
		}
	}
}

func (report supportReport) addJournal(ctx context.Context, r *runner.Runner) {
	const recent = 1000
	outcomes := []journal.Outcome{
		journal.Running, journal.Succeeded, journal.Failed, journal.TimedOut, journal.OutOfMemory,
		journal.Cancelled, journal.Denied, journal.SandboxError, journal.Unknown,
	}
	records, _ := r.Operations(ctx, recent) // the checks say why there are none
	var limits *sandbox.Enforcement
	for _, record := range records {
		if slices.Contains(outcomes, record.Outcome) {
			report.count("journal." + string(record.Outcome))
		}
		if limits == nil {
			limits = record.Limits
		}
	}
	if limits != nil {
		report["limits.memory"], report["limits.cpus"], report["limits.pids"] = limits.Memory, limits.CPU, limits.Pids
	}
}
