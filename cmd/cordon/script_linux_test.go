package main

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/mod/module"

	"cordon/internal/durable"
	"cordon/internal/provider/providertest"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv("MOUNT_TMPFS"); dir != "" {
		os.Exit(mountTmpfs(dir))
	}
	var err error
	if firstRuns, err = os.MkdirTemp("", "cordon-test-"); err != nil {
		log.Fatal(err)
	}
	status := testenv.Main(m, "cordon/cmd/...")
	if err := durable.RemoveAll(firstRuns); err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

func TestAsOrdinaryUser(t *testing.T) {
	t.Parallel()
	testenv.RepeatAsOrdinaryUser(t, lendGoCache(t))
}

// environment is that of a user whose home, Cordon home and project all lie in dir.
func environment(t testing.TB, dir string) []string {
	env, err := newEnvironment(dir)
	must(t, err)
	return env
}

func newEnvironment(dir string) ([]string, error) {
	err := errors.Join(os.MkdirAll(dir+"/user", 0o755), os.MkdirAll(dir+"/p", 0o755),
		os.WriteFile(dir+"/user/.gitconfig", []byte("[user]\nname = Test User\nemail = user@example.test\n[init]\ndefaultBranch = main\n"), 0o644))
	path := []string{testenv.Bin()}
	for _, entry := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.Base(entry) != "shims" { // they need the real user's home
			path = append(path, entry)
		}
	}
	return []string{"PATH=" + strings.Join(path, ":"), "HOME=" + dir + "/user", "CORDON_HOME=" + dir + "/home", "GIT_CONFIG_NOSYSTEM=1", "LANG=C.UTF-8"}, err
}

func configure(t testing.TB, dir, config string) {
	must(t, errors.Join(os.MkdirAll(dir+"/home", 0o700), os.WriteFile(dir+"/home/config.toml", []byte(config), 0o600)))
}

var must = fixture.Must

func TestScripts(t *testing.T) {
	testenv.NeedNamespaces(t)
	t.Parallel()
	runScripts(t, testscript.Params{Dir: "testdata"}, "")
	t.Run("native", func(t *testing.T) {
		runScripts(t, testscript.Params{Files: []string{"testdata/engines/stage.txtar", "testdata/engines/shared.txtar", "testdata/engines/roles.txtar"}}, "")
	})
}

// runScripts gives each script a user of its own, with this configuration.
func runScripts(t *testing.T, scripts testscript.Params, config string) {
	testscript.Run(t, testscript.Params{
		Dir: scripts.Dir, Files: scripts.Files,
		Setup: func(env *testscript.Env) error {
			if config != "" {
				configure(t, env.WorkDir, config)
			}
			env.Vars = append(env.Vars, environment(t, env.WorkDir)...)
			env.Cd = filepath.Join(env.WorkDir, "p")
			if scripts.Setup != nil {
				return scripts.Setup(env)
			}
			return nil
		},
		Condition: func(condition string) (bool, error) {
			if condition == "root" {
				return os.Geteuid() == 0, nil
			}
			if condition == "ensurepip" {
				probe := exec.Command("sh", "-c", "python3 -c 'import ensurepip'")
				probe.Env = environment(t, t.TempDir())
				return probe.Run() == nil, nil
			}
			return false, fmt.Errorf("unknown condition %q", condition)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// status N PROGRAM...: runs it and expects that exit status.
			"status": func(ts *testscript.TestScript, _ bool, args []string) {
				got, err := 0, ts.Exec(args[1], args[2:]...)
				if exit := new(exec.ExitError); errors.As(err, &exit) {
					got = exit.ExitCode()
				} else {
					ts.Check(err)
				}
				if strconv.Itoa(got) != args[0] {
					ts.Fatalf("status %d, want %s", got, args[0])
				}
			},
			// sh SCRIPT: runs it on the host.
			"sh": func(ts *testscript.TestScript, negated bool, args []string) {
				if err := ts.Exec("sh", "-ec", args[0]); (err != nil) != negated {
					ts.Fatalf("unexpected result: %v", err)
				}
			},
			// step SCRIPT, gitstep SCRIPT, staged SCRIPT: run it in an ordinary step, a Git step or a stage. With !, it must fail by itself.
			"step":    scriptStep("run"),
			"gitstep": scriptStep("run", "--git"),
			"staged":  scriptStep("run", "--stage"),
			// keep NAME: saves the last output in a variable.
			"keep": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
			},
			// json PATH=VALUE...: checks the last output. A path is made of keys and indexes, with dots between.
			"json": checkJSON,
			"mcp":  mcpCommand,
			"call": callCommand,
			// publish MODULE: puts version 1.0.0 of a Go module in the proxy at $WORK/proxy.
			"publish": publishModule,
			"serve":   serveRegistries,
			"push":    pushImage,
			"wheel":   publishWheel,
			"hub":     serveHub,
			// provider FILE [KEY]: serves a model's scripted replies.
			"provider": providertest.Command,
			"keyring":  serveKeyring,
			"prepared": preparedCommand,
			"tasks":    tasksCommand,
			"rows":     rowsCommand,
			"derive":   deriveCommand,
		},
	})
}

func scriptStep(words ...string) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		err := ts.Exec("cordon", append(words[:len(words):len(words)], "--", "sh", "-ec", args[0])...)
		if exit := new(exec.ExitError); (err != nil) != negated || errors.As(err, &exit) && exit.ExitCode() == 125 {
			ts.Fatalf("unexpected result: %v", err)
		}
	}
}

func checkJSON(ts *testscript.TestScript, _ bool, args []string) {
	var document any
	decoder := json.NewDecoder(strings.NewReader(ts.ReadFile("stdout")))
	decoder.UseNumber()
	ts.Check(decoder.Decode(&document))
	for _, arg := range args {
		path, want, _ := strings.Cut(arg, "=")
		value := document
		for key := range strings.SplitSeq(path, ".") {
			if list, ok := value.([]any); ok {
				i, err := strconv.Atoi(key)
				ts.Check(err)
				value = list[i]
			} else {
				value = value.(map[string]any)[key]
			}
		}
		if got := strings.TrimSpace(fmt.Sprint(value)); got != want {
			ts.Fatalf("%s is %q, want %q", path, got, want)
		}
	}
}

func publishModule(ts *testscript.TestScript, _ bool, args []string) {
	name := args[0]
	mod := "module " + name + "\n"
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for file, content := range map[string]string{"go.mod": mod, "lib.go": fmt.Sprintf("package lib\n\nconst Name = %q\n", "from "+name)} {
		f, err := w.Create(name + "@v1.0.0/" + file)
		ts.Check(err)
		_, err = f.Write([]byte(content))
		ts.Check(err)
	}
	ts.Check(w.Close())
	escaped, err := module.EscapePath(name)
	ts.Check(err)
	dir := filepath.Join(ts.Getenv("WORK"), "proxy", escaped, "@v")
	ts.Check(os.MkdirAll(dir, 0o755))
	for file, content := range map[string]string{"list": "v1.0.0\n", "v1.0.0.info": `{"Version":"v1.0.0"}`, "v1.0.0.mod": mod, "v1.0.0.zip": archive.String()} {
		ts.Check(os.WriteFile(filepath.Join(dir, file), []byte(content), 0o644))
	}
}
