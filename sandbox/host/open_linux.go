package host

import (
	"cmp"
	"context"

	"cordon/internal/initclient"
	"cordon/internal/launch"
	"cordon/internal/wire"
	"cordon/sandbox"
)

// Open starts cordon-init with no namespaces. A limit that no cgroup takes is sandbox.Nothing, for the caller to judge.
func (e Engine) Open(ctx context.Context, spec sandbox.Spec) (sandbox.Box, error) {
	if err := spec.Limits.Validate(); err != nil {
		return nil, err
	}
	process, err := launch.Start(launch.Options{Init: e.Init, Limits: spec.Limits, OnHost: true})
	if err != nil {
		return nil, err
	}
	defer process.Release()
	by := process.Cgroups(ctx)
	if spec.Limits.Binding().CPUs == 0 {
		by.CPU = sandbox.AllCPUs
	}
	by = sandbox.Enforcement{
		Memory: cmp.Or(by.Memory, sandbox.Nothing), CPU: cmp.Or(by.CPU, sandbox.Nothing), Pids: cmp.Or(by.Pids, sandbox.Nothing),
		Time: sandbox.InitTimer, Sandbox: sandbox.NoSandbox,
	}
	return launch.Hand(ctx, process, wire.Setup{Spec: sandbox.Spec{Limits: spec.Limits}, Enforcement: by}, initclient.Open)
}
