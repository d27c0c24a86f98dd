package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cordon/policy"
	"cordon/runner"
)

// refuseIfTooOld holds every command to managed policy's minimum version, also one that needs no policy.
func refuseIfTooOld(cmd *cobra.Command, _ []string) error {
	path := strings.TrimPrefix(cmd.CommandPath(), mainProgram+" ")
	switch top, _, _ := strings.Cut(path, " "); {
	case slices.Contains([]string{"run", "shell", "git"}, top):
		return nil // a step reads policy once, and records its refusal
	case slices.Contains([]string{"doctor", "paths", "help", "completion", cobra.ShellCompRequestCmd}, top), path == "policy check", cmd.HasSubCommands():
		return nil // they only describe, and are how to find out what is wrong
	}
	if _, err := runner.ManagedPolicy(); errors.Is(err, policy.ErrTooOld) {
		return err
	}
	return nil
}
