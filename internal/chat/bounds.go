package chat

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cordon/internal/agentrun"
	"cordon/internal/checkpoint"
	"cordon/internal/tools"
	"cordon/runner"
)

// planning is also true with no mode at all, which allows no more than the strictest.
func (c *Chat) planning() bool { return c.mode == tools.Plan || c.mode == "" }

// before holds a command to the chat's workspace, mode and stage.
func (c *Chat) before(ctx context.Context, path string, flags Flags, args []string) ([]string, error) {
	if flags.Changed("workspace") {
		return nil, kept{fmt.Errorf("a chat works in %s alone; leave out --workspace", c.setting.Workspace.Root)}
	} else if c.planning() && !onlyLooks(path, flags) {
		return nil, fmt.Errorf("plan mode changes nothing, so /%s is blocked; choose another mode with /mode", path)
	} else if readsStdin(path, args) {
		return nil, kept{errors.New("- stands for stdin, which a command in the chat does not have; put the text or the file's name in its place")}
	}
	unnamed := len(args) == 0 && (path == "stage diff" || path == "stage apply" || path == "stage discard" && !flags.Changed("all"))
	switch id := c.stageID(); {
	case path == "memory recall" && c.planning():
		return args, flags.Set("peek", "true")
	case path == "sessions rm" && slices.ContainsFunc(args, func(id string) bool { return id != "" && strings.HasPrefix(c.conversation.ID, id) }):
		return nil, errors.New("that is this conversation, which the next task would save again; leave it with /clear first")
	case path == "verify" && id != "" && !flags.Changed("stage"):
		return args, flags.Set("stage", id)
	case path == "docs capture":
		if err := c.aimCapture(ctx, flags, args); err != nil {
			return nil, err
		}
	case unnamed && id != "":
		args = []string{id}
	case unnamed && c.stage != "": // the newest open one would be somebody else's
		return nil, errors.New("this chat has no stage until its next task; name one that /stage list shows")
	}
	switch path {
	case "stage apply", "stage discard", "stage undo", "checkpoint undo", "checkpoint redo", "checkpoint discard",
		"dispatch run", "dispatch resume", "docs capture":
		// The box holds the stage, and a checkpoint runs until the agent is closed.
		if _, err := c.release(ctx); err != nil {
			return nil, err
		}
	}
	if len(args) == 0 && (path == "checkpoint diff" || path == "checkpoint undo") {
		r := c.runner(c.boxFlags())
		defer r.Close()
		own := agentrun.Checkpoints(r, slices.Concat(c.captures, []string{c.conversation.Session})...)
		args = own[:min(1, len(own))]
	}
	return args, nil
}

// readsStdin takes a dash among the words of a note or a query for one of them.
func readsStdin(path string, args []string) bool {
	switch group, name, _ := strings.Cut(path, " "); {
	case group != "memory":
		return slices.Contains([]string{"manifest", "hlm", "energy"}, group) && slices.Contains(args, "-")
	case name == "supersede":
		return len(args) == 2 && args[1] == "-"
	}
	return slices.Equal(args, []string{"-"})
}

// aimCapture keeps a capture to this chat's conversation and stage, where the newest ones may be another's.
func (c *Chat) aimCapture(ctx context.Context, flags Flags, paths []string) error {
	if len(paths) == 0 && !flags.Changed("from") {
		if !c.conversation.Stored() {
			return errors.New("this chat has no saved conversation yet; name the files to document")
		} else if err := flags.Set("from", c.conversation.ID); err != nil {
			return err
		}
	}
	if preview, _ := flags.GetBool("dry-run"); c.stage == "" || flags.Changed("stage") || preview && c.stageID() == "" {
		return nil
	}
	if c.stageID() == "" { // one that the command made would be lost to the chat
		r := c.runner(c.boxFlags())
		defer r.Close()
		id, err := r.OpenStage(ctx, runner.StageNew)
		if err != nil {
			return err
		}
		c.stage = id
		c.noteStage()
	}
	return flags.Set("stage", c.stage)
}

// noteCapture counts the checkpoint that a capture has reported as the conversation's, though it has a session of its own.
func (c *Chat) noteCapture(report string) {
	r := c.runner(c.boxFlags())
	defer r.Close()
	store, err := checkpoint.StoreOf(r)
	if err != nil {
		return
	}
	infos, _ := store.List() // /checkpoint reports a damaged one
	if i := slices.IndexFunc(infos, func(info checkpoint.Info) bool { return strings.Contains(report, info.ID) }); i >= 0 {
		c.captures, c.sessions = append(c.captures, infos[i].Session), append(c.sessions, infos[i].Session)
	}
}

// onlyLooks lists what plan mode allows, so that a new command is blocked until it is added here.
func onlyLooks(path string, flags Flags) bool {
	group, name, _ := strings.Cut(path, " ")
	among := func(names string) bool { return name == "" || slices.Contains(strings.Fields(names), name) }
	preview, _ := flags.GetBool("dry-run") // false for a command without it
	switch group {
	case "capabilities", "models":
		return true
	case "verify":
		return !flags.Changed("junit")
	case "policy":
		return among("show check explain")
	case "trust", "sessions":
		return among("show list")
	case "servers":
		return among("local scan")
	case "stage", "checkpoint":
		return among("list diff")
	case "verifiers":
		return among("list validate dry-run")
	case "memory":
		return among("recall show list probe") || name == "prune" && preview
	case "dispatch":
		return among("list show recipes") || name == "run" && preview
	case "approvals":
		return among("list show")
	case "skills":
		return among("list search show")
	case "docs":
		return name == "" || name == "capture" && preview
	case "manifest":
		return among("validate summarize")
	case "hlm", "energy":
		return among("catalog doctor status show inspect predict compare preview evaluate")
	}
	return false
}
