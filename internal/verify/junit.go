package verify

import (
	"encoding/xml"
	"fmt"
	"slices"
	"strings"

	"cordon/internal/journal"
	"cordon/internal/termtext"
)

type junitCounts struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Time     string `xml:"time,attr"`
}

type junitReport struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suite struct {
		junitCounts
		Skipped    int             `xml:"skipped,attr"`
		Timestamp  string          `xml:"timestamp,attr"`
		Properties []junitProperty `xml:"properties>property"`
		Cases      []junitCase     `xml:"testcase"`
	} `xml:"testsuite"`
}

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type junitCase struct {
	Name    string      `xml:"name,attr"`
	Class   string      `xml:"classname,attr"`
	Time    string      `xml:"time,attr"`
	Failure *junitFault `xml:"failure"`
	Error   *junitFault `xml:"error"`
	Output  string      `xml:"system-out,omitempty"`
}

type junitFault struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// JUnit returns the summary as XML. What was not measured is an error, since a skipped test reads as harmless.
// Every character that XML cannot hold, or that a terminal would obey, is spelled out.
func (s *Summary) JUnit() ([]byte, error) {
	var report junitReport
	suite, checks, errors, total := &report.Suite, s.Checks, s.Unmeasured, 0.0
	suite.Properties = []junitProperty{{"session", s.Session}, {"catalog", s.Catalog}}
	if s.Stage != "" {
		suite.Properties = append(suite.Properties, junitProperty{"stage", s.Stage})
	}
	if s.Error != "" {
		checks, errors = []Result{{Check: journal.Check{ID: "catalog"}, Reason: s.Error}}, 1
	}
	seconds := func(ms float64) string { return fmt.Sprintf("%.3f", ms/1000) }
	for _, r := range checks {
		c := junitCase{Name: r.ID, Class: "cordon.verify", Time: seconds(r.DurationMS), Output: termtext.Lines(r.Output)}
		lines := slices.Concat([]string{r.Reason}, r.MoreDetails(), r.Notices)
		fault := &junitFault{termtext.Line(r.Reason), termtext.Lines(strings.Join(lines, "\n"))}
		if r.Verdict == journal.CheckFailed {
			c.Failure = fault
		} else if r.Verdict != journal.CheckPassed {
			c.Error = fault
		}
		if r.Receipt != "" {
			suite.Properties = append(suite.Properties, junitProperty{"receipt." + r.ID, r.Receipt})
		}
		suite.Cases, total = append(suite.Cases, c), total+r.DurationMS
	}
	report.junitCounts = junitCounts{"cordon verify", len(checks), s.Failed, errors, seconds(total)}
	suite.junitCounts, suite.Timestamp = report.junitCounts, s.Started.UTC().Format("2006-01-02T15:04:05")
	body, err := xml.MarshalIndent(report, "", "  ")
	return fmt.Appendf(nil, "%s%s\n", xml.Header, body), err
}

// MoreDetails returns the details that the reason does not give already.
func (r *Result) MoreDetails() []string {
	if len(r.Details) == 1 {
		return nil
	}
	return r.Details
}
