// Package architecture holds the tests of which package may link which.
package architecture

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestImportsPointOneWay(t *testing.T) {
	const above = "cordon/runner cordon/internal/cli cordon/internal/journal"
	for pattern, forbidden := range map[string]string{
		"cordon/policy":      above + " cordon/sandbox cordon/images os/exec net/http",
		"cordon/images/...":  above + " cordon/sandbox/native cordon/policy net/http",
		"cordon/sandbox/...": above + " cordon/policy cordon/images",
		"cordon/runner":      "cordon/internal/cli net/http",
		// With cgo, which these bring, a process cannot drop the capabilities of all its threads.
		"cordon/cmd/cordon-init": above + " cordon/policy net os/user runtime/cgo",
		// Man pages are made when a package is, and every Kubernetes API group would be initialised at each start.
		// Initialising Lip Gloss starts tmux from PATH.
		"cordon/cmd/...": "github.com/spf13/cobra/doc k8s.io/client-go/kubernetes/scheme charm.land/lipgloss/v2",
		// Every step pays for what this links.
		"cordon/cmd/cordon": "cordon/images/snapshot cordon/images/unpack cordon/images/transfer cordon/internal/egress cordon/internal/fetch net/http " +
			"cordon/internal/kubeapi cordon/internal/dockerapi cordon/internal/containerdapi cordon/internal/engineimage cordon/internal/imagebuild cordon/internal/receipt cordon/internal/trace",
	} {
		cmd := exec.Command("go", "list", "-deps", pattern)
		cmd.Env = append(os.Environ(), "GOOS=linux", "CGO_ENABLED=1")
		out, err := cmd.Output()
		if err != nil || len(out) == 0 {
			t.Fatalf("list %s: %v", pattern, err)
		}
		for name := range strings.FieldsSeq(forbidden) {
			if strings.Contains("\n"+string(out), "\n"+name+"\n") {
				t.Errorf("%s links %s", pattern, name)
			}
		}
	}
}
