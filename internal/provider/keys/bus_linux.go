package keys

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

const busVariable = "DBUS_SESSION_BUS_ADDRESS"

// findKeyring makes sure that the library has a local bus to go to. Without an address it would
// start dbus-launch from PATH, which may lead into a workspace.
func findKeyring() error {
	address := os.Getenv(busVariable)
	if address == "" || address == "autolaunch:" {
		socket := fmt.Sprintf("/run/user/%d/bus", os.Getuid())
		if _, err := os.Stat(socket); err != nil {
			return errors.New("there is no session bus")
		}
		return os.Setenv(busVariable, "unix:path="+socket)
	}
	for one := range strings.SplitSeq(strings.TrimSuffix(address, ";"), ";") {
		if !strings.HasPrefix(one, "unix:") {
			return errors.New(busVariable + " names something other than a Unix socket")
		}
	}
	return nil
}
