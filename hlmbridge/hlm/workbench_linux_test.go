package hlm

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cordon/hlmbridge"
	"cordon/hlmbridge/models"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/internal/testenv/hlmtest"
	"cordon/runner"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m, "cordon/cmd/cordon-init")) }

var must = fixture.Must

func TestPython(t *testing.T) {
	hlmtest.Pytest(t, "test_hlm_method.py", "test_hlm_loading.py", "test_hlm_distilgpt2.py")
}

func open(t *testing.T, config runner.Config) Workbench {
	b, err := hlmbridge.Open(hlmtest.Open(t, config), Kind, hlmbridge.Options{})
	must(t, err)
	return On(b)
}

// trusting installs a model unseen, which spares a start of PyTorch.
type trusting struct{}

func (trusting) Ready(context.Context, *models.Manifest) error { return nil }

func (trusting) Examine(context.Context, *models.Manifest, string) (string, error) {
	return "hlm5", nil
}

// install gives the tiny models of hlm_fixtures.py their folders' names, and the sharded one that of the 3B.
func install(t *testing.T, w Workbench) {
	dir := testenv.TempDir(t)
	if out, err := exec.Command(hlmtest.Python(t), "-I", "../python/tests/hlm_fixtures.py", dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	files, err := w.Runner.FilesToRead(t.Context(), "")
	must(t, err)
	defer files.Close()
	installer := models.Installer{Store: models.In(w.Setting.Home), Inspector: trusting{}, Notify: w.Notify, Progress: w.Progress}
	for name, folder := range map[string]string{"baseline": "baseline", "hybrid": "hybrid", "hlm5-3b": "sharded", "diverged": "diverged"} {
		_, err := installer.Import(t.Context(), name, models.Directory{Path: filepath.Join(dir, folder), Workspace: files.View})
		must(t, err)
	}
}

var controls = []string{"w23 w42", "w7"}

func apply(t *testing.T, w Workbench, model, script string) revision {
	t.Helper()
	r, err := revisionOf(w.Preview(t.Context(), model, script, controls))
	must(t, err)
	if _, err := w.Activate(t.Context(), hlmbridge.Apply, r.ID); err != nil {
		t.Fatalf("%v\n%s", err, r.Text())
	}
	return r
}

func TestWorkbench(t *testing.T) {
	config := hlmtest.Config(t)
	w := open(t, config)
	install(t, w)
	ctx := t.Context()

	t.Run("edits build on each other", func(t *testing.T) {
		first := apply(t, w, "hybrid", `memorize "w4 w8 w15" " w16"`)
		apply(t, w, "hybrid", `memorize "w30 w31" " w32"`)
		corrected := apply(t, w, "hybrid", `correct "W4 W8 W15" " w17"`) // the same tokens
		if want := []Fact{{"W4 W8 W15", " w17", 17}, {"w30 w31", " w32", 32}}; !slices.Equal(corrected.report.Facts, want) {
			t.Errorf("the facts are %v", corrected.report.Facts)
		}
		forgotten := apply(t, w, "hybrid", `forget "w4 w8 w15"`)
		if r := forgotten.report; !slices.Equal(r.Facts, corrected.report.Facts[1:]) || r.Calibration.SHA256 != first.report.Calibration.SHA256 ||
			!r.Measured.Edit.Candidate.sameLogits(first.report.Measured.Edit.Base) {
			t.Errorf("after forgetting: %+v", r)
		}
		_, err := w.Activate(ctx, hlmbridge.Restore, forgotten.ID)
		must(t, err)
		c, err := w.Compare(ctx, "hybrid", "w4 w8 w15")
		if err != nil || !c.Active.sameLogits(corrected.report.Measured.Edit.Candidate) || c.Changed != (Changed{true, true}) || c.Audit != nil {
			t.Errorf("after restoring: %+v, %v", c, err)
		}
		if e, err := w.Evaluate(ctx, forgotten.ID); err != nil || !slices.Equal(e.Checks, forgotten.Checks) {
			t.Errorf("evaluated: %+v, %v", e, err)
		}
		must(t, os.WriteFile(corrected.Path(overlayFile), readFile(t, first.Path(overlayFile)), 0o600))
		if _, err := w.Predict(ctx, "hybrid", "w4 w8 w15", 1); err == nil || !strings.Contains(err.Error(), "altered") {
			t.Errorf("with another overlay: %v", err)
		}
	})

	t.Run("another runtime measures again", func(t *testing.T) {
		applied := apply(t, w, "baseline", `memorize "w4 w8 w15" " w16"`)
		other := config
		other.Flags.Image = hlmtest.OldImage
		upgraded := open(t, other)
		p, err := upgraded.Predict(ctx, "baseline", "w4 w8 w15", 1)
		if err != nil || p.Completion != " w16" || p.Audit == nil || len(p.Audit.Facts) != 1 || len(p.Audit.Controls) != 2 {
			t.Fatalf("%+v, %v", p, err)
		}
		applyAsIfItGave(t, w, applied, 17)
		if c, err := upgraded.Compare(ctx, "baseline", "w7"); err == nil || !strings.Contains(err.Error(), "does not hold in this one") {
			t.Errorf("%+v, %v", c, err)
		}
	})

	t.Run("the 3B is for inference", func(t *testing.T) {
		if c, err := w.Compare(ctx, "hlm5-3b", "w4"); err != nil || c.Changed != (Changed{}) || c.Base.Logits == "" {
			t.Errorf("%+v, %v", c, err)
		}
		if _, err := w.Preview(ctx, "hlm5-3b", `memorize "w4" " w5"`, controls); hlmbridge.Code(err) != CodeInferenceOnly {
			t.Error(err)
		}
	})

	t.Run("bad input changes nothing", func(t *testing.T) {
		before, err := w.Status()
		must(t, err)
		if _, err := w.Inspect(ctx, "diverged"); hlmbridge.Code(err) != "non_finite" {
			t.Error(err)
		}
		const script = `memorize "w4" " w5 w6"`
		if _, err := w.Preview(ctx, "baseline", script, controls); hlmbridge.Code(err) != CodeSeveralTokens {
			t.Error(err)
		}
		small := config
		small.Flags.MemoryMB = 64
		if _, err := open(t, small).Preview(ctx, "baseline", script, controls); hlmbridge.Code(err) != hlmbridge.CodeOutOfMemory {
			t.Error(err)
		}
		model, err := models.In(w.Setting.Home).Open("baseline")
		must(t, err)
		defer model.Close()
		path := filepath.Join(model.Dir, model.Weights)
		data := readFile(t, path)
		data[len(data)/2] ^= 1
		must(t, errors.Join(os.Chmod(path, 0o600), os.WriteFile(path, data, 0o600)))
		if _, err := w.Preview(ctx, "baseline", `memorize "w4" " w5"`, controls); !errors.Is(err, models.ErrDamaged) {
			t.Error(err)
		}
		if after, err := w.Status(); err != nil || after.Text() != before.Text() {
			t.Errorf("%s, %v", after.Text(), err)
		}
	})
}

func readFile(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

// applyAsIfItGave stands in for a runtime in which the overlay of r gave another token.
func applyAsIfItGave(t *testing.T, w Workbench, r revision, token int) {
	turn, err := w.Lock(t.Context(), hlmbridge.Refuse)
	must(t, err)
	draft, err := turn.Draft()
	must(t, err)
	must(t, os.WriteFile(filepath.Join(draft.Output, overlayFile), readFile(t, r.Path(overlayFile)), 0o600))
	record := r.Record
	record.Parent, r.report.Facts[0].TargetID = r.ID, token
	record.Report, err = json.Marshal(r.report)
	must(t, err)
	p, err := draft.Seal(t.Context(), record, overlayFile)
	must(t, err)
	turn.Close()
	_, err = w.Activate(t.Context(), hlmbridge.Apply, p.ID)
	must(t, err)
}
