package cli

import (
	"github.com/spf13/cobra"

	"cordon/policy"
)

// AddBoxFlags adds the flags that choose a step's engine, image and limits.
func (a *App) AddBoxFlags(cmd *cobra.Command, flags *policy.Flags) {
	f := cmd.Flags()
	f.DurationVar(&flags.Timeout, "timeout", 0, "end the step after `DURATION`, such as 30s or 2h")
	f.Int64Var(&flags.MemoryMB, "memory", 0, "limit memory to a whole number of `MB`")
	f.Float64Var(&flags.CPUs, "cpus", 0, "limit the step to `N` CPUs")
	f.Int64Var(&flags.Pids, "pids", 0, "limit the step to `N` processes and threads")
	f.StringVar(&flags.Engine, "engine", "", "use `ENGINE`: native, oci, docker, containerd, or host for no sandbox")
	f.StringVar(&flags.Image, "image", "", "use the image with this `NAME` or digest")
	_ = cmd.RegisterFlagCompletionFunc("image", a.CompleteImages)
	_ = cmd.RegisterFlagCompletionFunc("engine", cobra.FixedCompletions([]string{"native", "oci", "docker", "containerd", "host"}, cobra.ShellCompDirectiveNoFileComp))
}

// CheckBoxFlags finishes parsing them. Zero means "unset" to policy, so it must not pass for "no limit".
func CheckBoxFlags(cmd *cobra.Command, flags policy.Flags) error {
	for name, positive := range map[string]bool{
		"timeout": flags.Timeout > 0, "memory": flags.MemoryMB > 0, "cpus": flags.CPUs > 0, "pids": flags.Pids > 0,
	} {
		if cmd.Flags().Changed(name) && !positive {
			return Usage(cmd, "--%s must be more than zero", name)
		}
	}
	for _, name := range []string{"image", "engine", "workspace"} {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return Usage(cmd, "--%s is empty", name)
		}
	}
	return nil
}
