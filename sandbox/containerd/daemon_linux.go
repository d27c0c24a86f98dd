package containerd

import (
	"context"
	"fmt"
	"io"
	"syscall"

	"github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/pkg/cio"
	"github.com/containerd/errdefs"
	specs "github.com/opencontainers/runtime-spec/specs-go"

	"cordon/internal/capture"
	"cordon/internal/containerdapi"
	"cordon/internal/daemonbox"
	"cordon/internal/oomcount"
)

// daemon is a daemonbox.Daemon.
type daemon struct {
	*containerdapi.Client
	snapshot string // of the image
}

func (d *daemon) Address() string { return d.Socket }

func (d *daemon) Start(ctx context.Context, plan daemonbox.Plan) (daemonbox.Running, error) {
	// A cancelled request may still be carried out, after the clean-up has looked.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), daemonbox.SlowStart)
	defer cancel()
	config := plan.Runtime
	config.Linux.CgroupsPath = "/" + containerdapi.Namespace + "/" + plan.Name
	// The guest reads its limits there.
	config.Mounts = append(config.Mounts, specs.Mount{
		Destination: "/sys/fs/cgroup", Type: "cgroup", Source: "cgroup", Options: []string{"ro", "nosuid", "nodev", "noexec"},
	})
	// The record comes first, since it keeps the snapshot from the garbage collector and lets a sweep find it.
	container, err := d.NewContainer(ctx, plan.Name, client.WithContainerLabels(plan.Labels), client.WithSpec(config),
		func(_ context.Context, _ *client.Client, c *containers.Container) error {
			c.Snapshotter, c.SnapshotKey = containerdapi.Snapshotter, plan.Name
			return nil
		})
	if err == nil {
		// The runtime makes its mount points in this, and then makes it read-only.
		_, err = d.SnapshotService(containerdapi.Snapshotter).Prepare(ctx, plan.Name, d.snapshot)
	}
	if err != nil {
		return nil, fmt.Errorf("create the container: %w", d.Explain(err))
	}
	r := &running{daemon: d, container: container, stderr: capture.New(4096, 0)}
	if r.task, err = container.NewTask(ctx, cio.NewCreator(cio.WithStreams(nil, io.Discard, r.stderr), cio.WithFIFODir(plan.Dir))); err == nil {
		if r.exited, err = r.task.Wait(context.Background()); err == nil {
			err = r.task.Start(ctx)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("start the container: %w", d.Explain(err))
	}
	return r, nil
}

func (d *daemon) List(ctx context.Context, owner string) (names []string, err error) {
	found, err := d.Containers(ctx, fmt.Sprintf("labels.%q==%s", daemonbox.LabelHome, owner))
	for _, c := range found {
		names = append(names, c.ID())
	}
	return names, d.Explain(err)
}

func (d *daemon) Discard(ctx context.Context, name string) error {
	container, err := d.LoadContainer(ctx, name)
	if err != nil {
		return d.unlessGone(err)
	}
	task, err := container.Task(ctx, nil)
	if errdefs.IsNotFound(err) {
		return d.remove(ctx, container, nil)
	} else if err != nil {
		return d.Explain(err)
	}
	if status, err := task.Status(ctx); err == nil && status.Status == client.Running {
		brief, cancel := context.WithTimeout(ctx, daemonbox.Grace)
		defer cancel()
		if exited, err := task.Wait(brief); err == nil {
			<-exited
		}
	}
	return d.remove(ctx, container, task)
}

func (d *daemon) remove(ctx context.Context, container client.Container, task client.Task) error {
	if task != nil {
		if _, err := task.Delete(ctx, client.WithProcessKill); d.unlessGone(err) != nil {
			return d.Explain(err)
		}
	}
	return d.unlessGone(container.Delete(ctx, client.WithSnapshotCleanup))
}

func (d *daemon) unlessGone(err error) error {
	if errdefs.IsNotFound(err) {
		return nil
	}
	return d.Explain(err)
}

type running struct {
	*daemon
	container client.Container
	task      client.Task
	exited    <-chan client.ExitStatus
	status    client.ExitStatus
	stderr    *capture.Buffer
}

func (*running) Stdio() io.ReadWriteCloser { return nil }

func (r *running) Wait() { r.status = <-r.exited }

func (r *running) Exit() (daemonbox.Exit, error) {
	if err := r.status.Error(); err != nil {
		return daemonbox.Exit{}, fmt.Errorf("lost the container: %w", r.Explain(err))
	}
	exit := daemonbox.Exit{Status: int(r.status.ExitCode())}
	if exit.Status != 0 {
		r.task.IO().Wait()
		said, _ := r.stderr.Text()
		exit.Stderr = []byte(said)
		exit.OutOfMemory = exit.Status == 128+int(syscall.SIGKILL) && r.ranOutOfMemory()
	}
	return exit, nil
}

func (r *running) Kill(ctx context.Context) error { return r.task.Kill(ctx, syscall.SIGKILL) }

func (r *running) Remove(ctx context.Context) error { return r.remove(ctx, r.container, r.task) }

// ranOutOfMemory reads the container's cgroup, which lasts until the task is deleted.
func (r *running) ranOutOfMemory() bool {
	group := "/" + containerdapi.Namespace + "/" + r.container.ID()
	return oomcount.Read("/sys/fs/cgroup"+group+"/memory.events")+oomcount.Read("/sys/fs/cgroup/memory"+group+"/memory.oom_control") > 0
}
