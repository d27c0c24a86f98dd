package policy

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"cordon/internal/release"
)

const (
	keyMinVersion   = "min_cordon_version"
	keySystemImages = "execution.system_images"
	keyRetention    = "journal.retention"
	keyMinRetention = "journal.min_retention"

	forever = "forever"
	maxDays = 36500
)

// DefaultSystemImages is where the system image store is, unless managed policy moves it.
const DefaultSystemImages = "/var/lib/cordon/images"

// ErrTooOld means that a managed file asks for a later version of Cordon.
var ErrTooOld = errors.New("this Cordon is too old")

// Journal says what becomes of the records of operations.
type Journal struct {
	Retention time.Duration // how long a record stays after its operation ended; 0 is for ever
	Forward   []Logger
}

// fleet merges the keys that concern the installation rather than one step.
func (m *merger) fleet() {
	bounded(m, keyMinVersion, "", release.Older) // parsing has enforced it

	m.policy.Execution.SystemImages = m.only(keySystemImages, DefaultSystemImages)

	m.policy.Journal.Forward = m.loggers()
	minimum, by := strictest(m, keyMinRetention, shorter)
	m.record(keyMinRetention, minimum, by, "")
	retention := bounded(m, keyRetention, forever, shorter)
	if by != nil && shorter(retention, minimum) {
		s := &m.policy.settings[len(m.policy.settings)-1]
		s.Value, s.Layer, s.Source, s.Note = minimum, by.kind, by.file, fmt.Sprintf("raised from %s by %s", retention, by.file)
		retention = minimum
	}
	if retention != forever {
		m.policy.Journal.Retention = time.Duration(days(retention)) * 24 * time.Hour
	}
}

// days is the length of a retention, or 0 for text that is none.
func days(retention string) int {
	if retention == forever {
		return math.MaxInt
	}
	number, ok := strings.CutSuffix(retention, "d")
	if n, err := strconv.Atoi(number); ok && err == nil && n > 0 && n <= maxDays && strconv.Itoa(n) == number {
		return n
	}
	return 0
}

func shorter(a, b string) bool { return days(a) < days(b) }

func readRetention(raw any) (any, error) {
	if s, _ := raw.(string); days(s) == 0 {
		return nil, wrongType(raw, fmt.Sprintf(`a number of days from "1d" to "%dd", or "forever"`, maxDays))
	}
	return raw, nil
}

func readStoreDir(raw any) (any, error) {
	s, _ := raw.(string)
	if !path.IsAbs(s) || path.Clean(s) == "/" || hasControl(s) || slices.Contains(strings.Split(s, "/"), "..") {
		return nil, wrongType(raw, fmt.Sprintf(`the absolute path of a directory, without "..", such as %q`, DefaultSystemImages))
	}
	return path.Clean(s), nil
}

// readMinVersion also enforces the key, so that nothing else in a file for a later Cordon is judged.
func readMinVersion(raw any) (any, error) {
	s, _ := raw.(string)
	if !release.Valid(s) {
		return nil, wrongType(raw, `a version of three numbers in quotes, such as "1.2.0"`)
	}
	if release.Older(release.Version, s) {
		return nil, fmt.Errorf("%w: it is %s, and managed policy requires %s or later; upgrade Cordon", ErrTooOld, release.Version, shorten(s))
	}
	return s, nil
}

// rootCause picks the failure to report. One file's demand for a later Cordon explains another's unknown keys.
func rootCause(failures []error) error {
	if i := slices.IndexFunc(failures, func(err error) bool { return errors.Is(err, ErrTooOld) }); i >= 0 {
		return failures[i]
	}
	return cmp.Or(failures...)
}
